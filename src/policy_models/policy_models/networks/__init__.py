"""The neural network policy families, `patch_policy` and `cvae_act`."""
