"""`cbo evaluate` on the real loop: whole campaigns with the model and the search that users get."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray
from pyrsistent import PMap, pmap

from core.policy.policies import Policy
from core.problem import Objective
from core.systems.system import System, member, sample
from validation.gates.arms import Tick
from validation.gates.claims import Claim
from validation.regret.campaign import Causal, Run, run_campaign
from validation.regret.generators import process_system, random_system
from validation.regret.scores import Result
from validation.regret.simulators import Simulation
from validation.regret.suites import PROCESSES, RANDOM, Task
from validation.regret.truth import causes_of_target
from validation.statistics import Mean, mean_interval

RUN, OTHER_RUN, CHANCE = "run", "other run", "random"
# The keys of `validation.scores.HEADLINE`, and the benchmark's names for the same scores.
_METRICS = pmap(
    {
        "regret_during": "during",
        "final_regret": "final",
        "parent_brier": "parent_brier",
        "parent_f1": "parent_f1",
    }
)
_FIRST_GENERATOR_SEED = 10**9  # Far from those that the benchmark reports on and that tuning uses.
_DESIGNED_EVERY = 4
_FIRST_DESIGN = PROCESSES.trials - RANDOM.trials  # the extra trials of a designed campaign's initial design
_MOST_KNOBS_SEARCHED = 8


@dataclass(frozen=True)
class RealPlayer:
    """A policy's mean scores. `behind` is its final plus during regret minus the run's, paired."""

    name: str
    scores: PMap[str, float]
    behind: Mean | None
    model: str = "real"


def real_systems(systems: Sequence[System], campaigns: int, seed: int) -> tuple[Simulation, ...]:
    """Return a system for each campaign: `systems` in turn, or new ones from the benchmark's generators.

    A family gives a new member each time.
    """
    if not systems:
        designed, generator_seed = campaigns // _DESIGNED_EVERY, _FIRST_GENERATOR_SEED + seed
        systems = [random_system(generator_seed, index) for index in range(campaigns - designed)]
        systems += [process_system(generator_seed, index) for index in range(designed)]
    turns = enumerate(islice(cycle(systems), campaigns))
    return tuple(Simulation(member(system, (_FIRST_GENERATOR_SEED + seed, at))) for at, system in turns)


def play(
    policies: Mapping[str, Policy], simulations: Sequence[Simulation], trials: int, seed: int, tick: Tick
) -> tuple[Result, ...]:
    """Play one campaign of each policy on each system, with the same observations and noise."""
    suites = replace(RANDOM, trials=trials), replace(PROCESSES, trials=trials + _FIRST_DESIGN)
    tasks = [
        Task(suites[simulation.problem.designed], str(at), "", simulation)
        for at, simulation in enumerate(simulations)
    ]
    played: list[dict[str, tuple[Run, ...]]] = [{} for _ in tasks]
    reached: dict[Simulation, list[float]] = {simulation: [] for simulation in simulations}
    for simulation, task, runs in zip(simulations, tasks, played, strict=True):
        for name, policy in policies.items():
            run = run_campaign(task, partial(Causal, policy=policy), seed, float)
            run = _in_merits(run, simulation.problem.goals[0])
            runs[name] = (run,)
            reached[simulation] += [step.value for step in (*run.trials, run.final)]
            tick(name, len(tasks) * len(policies))
    spans = {simulation: _span(simulation, values) for simulation, values in reached.items()}
    return tuple(
        Result(task, spans[simulation], (seed,), pmap(runs))
        for simulation, task, runs in zip(simulations, tasks, played, strict=True)
    )


def _in_merits(run: Run, goal: Objective) -> Run:
    """Replace each true value by its merit, so that more is better under any goal."""
    *trials, final = (replace(step, value=float(goal.merit(step.value))) for step in (*run.trials, run.final))
    return replace(run, trials=tuple(trials), final=final)


def _span(simulation: Simulation, reached: Sequence[float]) -> tuple[float, float]:
    """Return the ends of the regret's scale: one standard deviation short of the best merit, and that merit.

    The search for the optimum needs continuous ranges and an extreme to seek, and tries every set of knobs.
    Where it cannot be used, the best merit is the best that any policy `reached`, which changes no difference
    between policies.
    """
    problem = simulation.problem
    knobs = causes_of_target(simulation.system).intersection(problem.knob_names)
    plain = problem.value is None and not any(knob.integer or knob.choices for knob in problem.knobs)
    searched = simulation.span()[1:] if plain and len(knobs) <= _MOST_KNOBS_SEARCHED else ()
    best = max((*reached, *(problem.sign * value for value in searched)))
    return best - float(sample(simulation.system, {}, 0, 4096)[problem.target].std()), best


def _values(results: Sequence[Result], name: str, metric: str) -> NDArray:
    return np.concatenate([result.metric(name, metric) for result in results])


def _lead(results: Sequence[Result], rival: str, metric: str) -> NDArray:
    return _values(results, rival, metric) - _values(results, RUN, metric)


def real_players(results: Sequence[Result], names: Sequence[str]) -> tuple[RealPlayer, ...]:
    return tuple(
        RealPlayer(
            name,
            pmap({key: float(_values(results, name, metric).mean()) for key, metric in _METRICS.items()}),
            None if name == RUN else mean_interval(_lead(results, name, "total")),
        )
        for name in names
    )


def real_claims(results: Sequence[Result], *, optimises: bool, rule: str | None) -> Iterator[Claim]:
    """Claim that the run beats `random` if it `optimises`, and is not clearly behind any rival."""
    if optimises:
        measure = "Real loop: fall in regret during the trials, against random"
        advice = "Train for longer, or judge on more --real-campaigns."
        yield Claim("real_loop_beats_random", _lead(results, CHANCE, "during"), measure, advice)
    rivals = {"not_behind_rule": rule, "no_regression": OTHER_RUN}
    for claim, rival in rivals.items():
        if rival is not None and rival in results[0].runs:
            measure = f"Real loop: fall in final plus during regret, against {rival}"
            advice = f"Real campaigns are better served by {rival}."
            yield Claim(
                f"real_loop_{claim}", _lead(results, rival, "total"), measure, advice, kind="not below"
            )
