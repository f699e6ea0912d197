"""Videos, image files and masks."""
