"""Putting an answer into words and the user's units: forecasts, reasons and cautions."""
