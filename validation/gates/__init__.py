"""The gates: checks that pass only when a policy really learns."""
