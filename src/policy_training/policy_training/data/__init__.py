"""Dataset splits, cached encoder features, augmentations and masks."""
