"""Inference on CUDA, OpenVINO and eager PyTorch."""
