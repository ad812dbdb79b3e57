"""Whether training on a family of systems pays: three families, real campaigns on them, and the checks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pyrsistent import PMap, pmap

from core.history import Related
from core.policy.policies import Policy
from core.problem import Knob, Problem
from core.served.scenarios import Scenario
from core.served.system import from_equations
from core.space.sampling import random_points
from core.systems.system import System, build_system, member
from validation.served import CampaignScores, judge
from validation.statistics import Mean, mean_interval
from validation.verdicts import Check

TRAINED, SHIPPED, RELATED = "trained", "pretrained", "related"
RULES = ("greedy", "ucb:0.5")
METHODS = (TRAINED, RELATED, SHIPPED, *RULES)

_MOST_RATIO = 0.6  # of the trained policy's regret during to any rival's
_TRIALS, _OBSERVATIONS, _RELATED_ROWS = 20, 100, 100
_STREAM = 2  # of random numbers; training and its closing table use 0 and 1


class Case(NamedTuple):
    """A family, and the same equations with some parameters far outside it."""

    family: System
    outside: System


def _case(
    problem: Problem,
    equations: Mapping[str, str],
    parameters: Mapping[str, str],
    outside: Mapping[str, str],
    hidden: Sequence[str] = (),
) -> Case:
    return Case(
        *(build_system(problem, equations, hidden, {**parameters, **changes}) for changes in ({}, outside))
    )


_COUPLING = _case(
    Problem(
        "yield",
        "maximize",
        (
            Knob("ligand", choices=("XPhos", "SPhos", "dppf", "PPh3")),
            Knob("base", choices=("K3PO4", "Cs2CO3", "KOH")),
            Knob("temp", 40, 140),
            Knob("hours", 1, 24),
            Knob("water", 0, 50),
        ),
        designed=True,
    ),
    {
        "activity": "xphos * (ligand == 'XPhos') + sphos * (ligand == 'SPhos') + dppf * (ligand == 'dppf')"
        " + pph3 * (ligand == 'PPh3') + carbonate * (base == 'Cs2CO3') + 0.5 * (base == 'KOH')",
        "rate": "0.15 * exp(activity + (temp - onset) / 18 - ((water - best_water) / 16) ** 2)",
        "conversion": "normal(100 * (1 - exp(-rate * hours)), 1.5)",
        "decay": "0.02 * hours * exp((temp - onset - margin) / 10 + harsh * (base == 'KOH'))",
        "yield": "normal(purity * conversion * exp(-decay), 2.5)",
    },
    {
        "xphos": "normal(0, 0.6)",
        "sphos": "normal(-0.3, 0.6)",
        "dppf": "normal(-1, 0.6)",
        "pph3": "normal(-2, 0.6)",
        "carbonate": "normal(0, 0.5)",
        "harsh": "normal(1.5, 0.5)",
        "onset": "normal(95, 8)",
        "margin": "normal(5, 5)",
        "best_water": "normal(18, 5)",
        "purity": "uniform(0.8, 1)",
    },
    {
        "xphos": "normal(-2.5, 0.3)",
        "pph3": "normal(0.5, 0.3)",
        "onset": "normal(60, 3)",
        "best_water": "normal(40, 2)",
    },
    hidden=("activity", "rate", "decay"),
)

_FERMENTER = _case(
    Problem(
        "titre",
        "maximize",
        (Knob("temp", 24, 42), Knob("pH", 5, 8), Knob("feed", 1, 12), Knob("stirring", 200, 900)),
    ),
    {
        "temp": "normal(35, 1.5)",
        "pH": "normal(7, 0.25)",
        "feed": "uniform(2, 6)",
        "stirring": "normal(200 + 60 * feed, 30)",
        "biomass": "normal(40 * feed / (3 + feed) - overflow * feed ** 2, 1)",
        "titre": "normal(0.3 * biomass + height * exp(-((temp - best_temp) / 4) ** 2"
        " - ((pH - best_pH) / 0.9) ** 2), 0.4)",
        "viscosity": "normal(1 + 0.5 * titre, 0.25)",
    },
    {
        "best_temp": "normal(31, 1.8)",
        "best_pH": "normal(6.4, 0.3)",
        "height": "uniform(4, 8)",
        "overflow": "0.12 * exp(normal(0, 0.4))",
    },
    {"best_temp": "normal(39.5, 0.5)", "best_pH": "normal(7.7, 0.1)", "overflow": "uniform(0.6, 0.8)"},
)

# Operators raise the airflow when the feed is damp, which nobody measures. So more air seems to do harm.
_DRYER = _case(
    Problem(
        "energy",
        "minimize",
        (Knob("airflow", 10, 60), Knob("inlet", 120, 220), Knob("belt", 1, 5), Knob("recycle", 0, 80)),
    ),
    {
        "damp": "normal(0, 1)",
        "airflow": "normal(28 + 5 * damp, 2.5)",
        "inlet": "normal(165, 10)",
        "belt": "normal(3 - 0.2 * damp, 0.35)",
        "recycle": "uniform(10, 45)",
        "exhaust": "normal(0.5 * inlet - 6 * belt + 0.2 * recycle, 2)",
        "energy": "900 * exp(wetness * damp + 0.25 * ((airflow - best_air) / 20) ** 2"
        " + 0.2 * ((exhaust - best_exhaust) / 20) ** 2 - saving * recycle / 80 + 0.3 * (recycle / 80) ** 3"
        " + belt_cost * (belt - 3) + normal(0, 0.03))",
    },
    {
        "wetness": "uniform(0.1, 0.2)",
        "best_air": "normal(42, 5)",
        "best_exhaust": "normal(60, 6)",
        "saving": "uniform(0.15, 0.5)",
        "belt_cost": "normal(0, 0.04)",
    },
    {"best_air": "normal(16, 2)", "best_exhaust": "normal(90, 2)", "saving": "uniform(-0.2, -0.1)"},
    hidden=("damp",),
)

CASES: PMap[str, Case] = pmap({"coupling": _COUPLING, "fermenter": _FERMENTER, "dryer": _DRYER})


def play(
    case: Case, outside: bool, policy: Policy, with_rows: bool, seed: int, number: int
) -> CampaignScores:
    """Play a campaign on a new member. `with_rows` adds rows of the typical member as a related campaign."""
    system = from_equations(member(case.outside if outside else case.family, (seed, _STREAM, number)))
    generator = np.random.default_rng((seed, _STREAM, number))
    rows = 0 if system.problem.designed else _OBSERVATIONS
    scenario = Scenario(system, int(generator.integers(2**31)), rows, _TRIALS, 1, None, "balanced")
    if with_rows:
        typical = from_equations(member(case.family, None))
        values = typical.values_at(typical.space, random_points(typical.space, _RELATED_ROWS, generator))
        history = replace(typical.blank, values=typical.measure(values, generator), was_set=~np.isnan(values))
        scenario = replace(scenario, related=(Related("simulator", history),))
    return judge(scenario, policy)


def mean_of(campaigns: Sequence[CampaignScores], score: str) -> Mean:
    return mean_interval([getattr(each, score) for each in campaigns])


def checks(name: str, outside: bool, played: Mapping[str, Sequence[CampaignScores]]) -> Iterator[Check]:
    """Check the trained policy against the shipped one and the best rule, of those that `played`."""
    score = "final" if outside else "during"
    rules = sorted(set(RULES) & set(played), key=lambda rule: (mean_of(played[rule], score).estimate, rule))
    for key, rival in zip(("shipped", "rule"), (SHIPPED, *rules), strict=False):
        if not {TRAINED, rival} <= set(played):
            continue
        ours, theirs = (np.array([getattr(each, score) for each in played[m]]) for m in (TRAINED, rival))
        if outside:
            lead, title = mean_interval(theirs - ours), f"{name}_outside_keeps_up_with_{key}"
            passed = not lead.below_zero
            detail = f"Far outside the family, the final regret of {rival} less the trained policy's"
        else:
            lead, title = mean_interval(_MOST_RATIO * theirs - ours), f"{name}_pays_over_{key}"
            passed = lead.estimate >= 0
            detail = f"{_MOST_RATIO} of the regret during of {rival}, less the trained policy's"
        yield Check(title, passed, lead.estimate, lead.interval, detail)
