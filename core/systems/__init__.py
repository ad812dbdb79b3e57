"""Structural causal models: equation systems, random families and the curriculum."""
