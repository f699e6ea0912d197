"""The checks and previews of `understudy inspect`."""
