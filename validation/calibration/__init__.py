"""The calibration benchmark: whether intervals and probabilities are right on logs with a known truth."""
