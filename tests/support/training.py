"""One small training set-up. Tests that share it share its compilation."""

from functools import cache

from core.learning.config import TrainConfig
from core.learning.course import family_course
from core.systems.families import Family

TINY = TrainConfig(
    steps=6,
    network="basic",
    batch_size=16,
    passes=2,
    learning_rate=3e-3,
    trials=8,
    fewest_observations=12,
    most_observations=12,
)


@cache
def tiny_course():
    return family_course(Family(5, 5), seed=0, size=256)
