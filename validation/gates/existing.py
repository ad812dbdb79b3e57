"""`cbo evaluate` on the compiled model: judging a trained policy, alone or against another."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import haiku as hk
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.learning import training
from core.learning.config import TrainConfig
from core.simulation.course import Course
from core.simulation.evaluation import Outcomes, evaluate
from validation.gates.arms import Tick
from validation.gates.claims import Claim, judge
from validation.improvement import weighted_objective
from validation.scores import HEADLINE, REGRET
from validation.verdicts import Report


class Trained(NamedTuple):
    config: TrainConfig
    params: hk.Params
    units: NDArray


@dataclass(frozen=True)
class Player:
    name: str
    scores: PMap[str, float]
    model: str = "training"


def evaluate_run(
    run: Trained, other: Trained | None, course: Course, systems: int, seed: int, tick: Tick
) -> tuple[Report, tuple[Player, ...]]:
    """Compare a run with its untrained start, with `random` and with any `other` run.

    All play the same campaigns, under `run`'s settings. The training is fixed, so the intervals are over
    systems.
    """
    config = run.config
    arena, bank = training.arena_of(config, course), course.unseen(seed, systems)
    start = training.untrained(config, course).learner.params
    everyone = {
        "run": (config.architecture, run.params, None),
        "untrained": (config.architecture, start, None),
        "random": (config.architecture, start, "random"),
    }
    if other:
        everyone["other run"] = (other.config.architecture, other.params, None)
    players: dict[str, Outcomes] = {}
    for name, (network, params, rule) in everyone.items():
        relative = config.optimization_reward == "relative"
        players[name] = evaluate(arena, network, params, bank, seed, rule=rule, relative=relative)
        tick(name, len(everyone))

    ours, objective = players["run"], partial(weighted_objective, config, run.units)
    advice = "Look at the run's learning curve, learning rate and number of steps."
    gain = objective(ours) - objective(players["untrained"])
    claims = [
        Claim("improves_its_objective", gain, "Gain in its weighted reward over the untrained policy", advice)
    ]
    for rival in ("untrained", "random") if config.weights["optimization"] else ():
        measure = f"Fall in regret during the trials, against {rival}"
        claims.append(Claim(f"beats_{rival}", REGRET.improvement(ours, players[rival]), measure, advice))
    for score in HEADLINE if other else ():
        claims.append(
            Claim(
                f"no_regression_in_{score.key}",
                score.improvement(ours, players["other run"]),
                f"Gain in {score.label.lower()} over the other run",
                "Compare the two runs' config.toml files and library versions.",
                kind="not below",
            )
        )
    claims = [
        replace(claim, measure=f"Training model: {claim.measure[0].lower()}{claim.measure[1:]}")
        for claim in claims
    ]
    table = (
        Player(name, pmap({s.key: float(s.of(o).mean()) for s in HEADLINE})) for name, o in players.items()
    )
    return Report(tuple(judge(claims))), tuple(table)
