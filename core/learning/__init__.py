"""Reinforcement learning of the policy: the algorithms, their losses and the compiled training step."""
