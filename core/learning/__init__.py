"""Simulated campaigns, losses and the algorithms that train a policy on them."""
