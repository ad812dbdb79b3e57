"""The reward components, their common scale and their weights."""
