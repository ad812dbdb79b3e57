"""The learning algorithms, by the name that `--algorithm` takes."""

from core.learning.algorithms import grpo
from core.learning.types import Algorithm

ALGORITHMS: dict[str, Algorithm] = {
    "grpo": grpo.ALGORITHM,
}
