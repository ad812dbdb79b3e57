"""A real campaign: believe a history, ask for experiments, recommend a setting."""
