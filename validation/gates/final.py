"""The reward for the final recommendation, paid alone, teaches a policy to find better recommendations."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from core.learning import engine
from core.learning.config import TrainConfig
from core.learning.types import Batch, Hyper, Metrics, Plan
from core.policy.aims import AIMS
from core.rewards.weights import CHANNELS, only
from core.simulation.course import system_course
from core.systems.system import System
from core.systems.tasks import Task
from validation.gates.arms import bench_of
from validation.gates.claims import Claim
from validation.gates.forms import ONE_KNOB, course_of_forms
from validation.gates.outcomes import RECOMMENDATION_REGRET, no_room

FINAL = "final"
_SYSTEMS = 64


def _paying_only_final(
    plan: Plan, hyper: Hyper, bank: Task, carry: engine.Carry
) -> tuple[engine.Carry, Metrics, Batch]:
    """No setting switches all four components off, and any one of them could pass the check in its place."""
    weights = hyper.weights * (np.array(CHANNELS) == FINAL)
    return engine.step(plan, hyper._replace(weights=weights), bank, carry)


def final_claim(config: TrainConfig, systems: Sequence[System], done: Callable[[str], None]) -> Claim | str:
    """The claim, or why there is no room for it. `done` is called twice for each seed.

    Both policies play with the aim `explore`, for which this reward counts most.
    """
    config = replace(config, weights=only("optimization"), final_weight=config.final_weight or 1.0)
    course = system_course(systems) if systems else course_of_forms(ONE_KNOB, ("nonlinear",), config.seed)
    bench = replace(bench_of(config, course, step=_paying_only_final), aim=AIMS["explore"])
    untrained = bench.untrained(_SYSTEMS, done)
    if reason := no_room(FINAL, untrained):
        return reason
    score = RECOMMENDATION_REGRET
    return Claim(
        "final_exerts_pressure",
        bench.trained(config, _SYSTEMS, done).gain_over(untrained, score.of, score.sign),
        f"Gain in {score.label.lower()} over the untrained policy, trained on the final reward alone",
        "Look at the learning rate, and at the sign and spread of the final reward within a group.",
    )
