"""The gates' own training settings: the default recipe's coefficients, on small systems with little data."""

from dataclasses import replace

from core.learning.config import TrainConfig

GATE = TrainConfig(
    steps=40,
    network="basic",
    batch_size=16,
    trials=8,
    fewest_observations=12,
    most_observations=12,
)
SANITY = replace(GATE, steps=100)
COMPARISON = replace(GATE, steps=60)
