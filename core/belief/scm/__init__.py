"""The surrogate for logs with observations: structural causal models drawn from the posterior."""
