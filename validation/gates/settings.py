"""The gates' own training settings: small systems with little data, and a high learning rate."""

from dataclasses import replace

from core.learning.config import TrainConfig

GATE = TrainConfig(
    steps=40,
    network="basic",
    batch_size=16,
    passes=2,
    entropy=0.01,
    learning_rate=3e-3,
    trials=8,
    fewest_observations=12,
    most_observations=12,
)
SANITY = replace(GATE, steps=50)
COMPARISON = replace(GATE, steps=60)
