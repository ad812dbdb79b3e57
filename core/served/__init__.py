"""Training on the served loop: the model and search that users get, run on simulated systems."""
