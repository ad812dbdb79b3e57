"""The learning algorithms, by the name that `--algorithm` takes."""

from core.learning.algorithms import dpo, grpo, population, ppo, reinforce, weighted
from core.learning.types import Algorithm

ALGORITHMS: dict[str, Algorithm] = {
    "grpo": grpo.ALGORITHM,
    "grpo_weighted_add": weighted.ADDITIVE,
    "grpo_weighted_mul": weighted.MULTIPLICATIVE,
    "grpo_population": population.ALGORITHM,
    "reinforce": reinforce.ALGORITHM,
    "ppo": ppo.ALGORITHM,
    "dpo": dpo.ALGORITHM,
}
