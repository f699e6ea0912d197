"""The commands `train`, `calibrate`, `bank`, `compare` and `mask`."""
