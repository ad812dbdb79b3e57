"""The settings of `cbo compare-algorithms`, small enough to train everything several times in a few minutes.

The command's help shows them, so this module must not import JAX.
"""

from collections.abc import Mapping
from typing import Any

from pyrsistent import pmap

from core.learning.config import TrainConfig

VARIABLES = 5
INTERVENTIONS = 12_800
# A step is 256 interventions whether its groups are single interventions or whole campaigns.
SETUP = TrainConfig(
    network="basic",
    group_size=16,
    batch_size=16,
    passes=4,
    entropy=0.01,
    learning_rate=1e-3,
    trials=8,
    most_observations=32,
    advantage="grpo",
)
BASELINE = "grpo"
# Each is plain GRPO with one change.
OPTIONS: Mapping[str, Any] = pmap(
    {
        "adaptive_groups": pmap({"adaptive_groups": True}),
        "campaigns": pmap({"groups": "campaigns"}),
        "dr_grpo": pmap({"advantage": "dr_grpo"}),
        "gdpo": pmap({"advantage": "gdpo"}),
        "learn_weights": pmap({"learn_weights": True, "review_every": 10}),
    }
)
