"""Training and calibration of policies and encoders."""
