"""Training runs on disk: their settings, checkpoints and metrics."""
