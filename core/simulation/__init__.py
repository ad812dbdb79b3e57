"""Simulated campaigns whose arrays have fixed shapes, so that JAX can compile and batch them."""

# Every checkpoint stores this number. Raise it whenever the arrays of a half-played campaign change in name,
# shape or meaning, as they do with the compiled model or the curriculum's sizes. An interrupted run that
# stored another number then resumes with fresh campaigns.
SIMULATOR_VERSION = 3
