"""Comparing and tuning the learning algorithms."""
