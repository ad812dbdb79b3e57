"""A campaign on a real log: fit a model to the history, ask for experiments, and recommend a setting."""
