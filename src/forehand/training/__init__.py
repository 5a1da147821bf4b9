"""The trainer, data sets and checkpoints."""
