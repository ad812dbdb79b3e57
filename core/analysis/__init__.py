"""Questions about a fitted model: cross-validation, effects, and whether to stop."""
