"""Self-supervised fine-tuning of encoders."""
