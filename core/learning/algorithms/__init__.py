"""The learning algorithms, by the name that `--algorithm` takes. A plugin's `ALGORITHMS` join them."""

from collections.abc import Mapping
from types import MappingProxyType

from core.learning.algorithms import dpo, grpo, population, ppo, reinforce, weighted
from core.learning.types import Algorithm

ALGORITHMS: Mapping[str, Algorithm] = MappingProxyType(
    {
        "grpo": grpo.ALGORITHM,
        "grpo_weighted_add": weighted.ADDITIVE,
        "grpo_weighted_mul": weighted.MULTIPLICATIVE,
        "grpo_population": population.ALGORITHM,
        "reinforce": reinforce.ALGORITHM,
        "ppo": ppo.ALGORITHM,
        "dpo": dpo.ALGORITHM,
    }
)
