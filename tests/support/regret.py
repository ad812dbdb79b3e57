"""Small tasks and scripted methods for the regret benchmark's tests."""

import itertools
import json
from dataclasses import dataclass, replace

from pyrsistent import pmap

from core.problem import Knob, Problem
from core.systems.system import build_system
from validation.regret.campaign import Choice, Run, Step
from validation.regret.scores import Result
from validation.regret.simulators import Simulation
from validation.regret.suites import RANDOM, Task

NETWORK = {
    "a.1": {"intercept": 1.0, "parents": {}, "noise": 1.0},
    "2": {"intercept": -2.0, "parents": {"a.1": 0.5}, "noise": 0.3},
    "b": {"intercept": 0.0, "parents": {"a.1": -1.0, "2": 0.7}, "noise": 2.0},
    "c": {"intercept": 5.0, "parents": {"b": 0.2}, "noise": 0.1},
    "faint": {"intercept": 0.0, "parents": {}, "noise": 1.0},
    "y": {"intercept": 3.0, "parents": {"2": 2.0, "b": -0.4, "c": 4.0, "faint": 0.001}, "noise": 0.2},
    "child": {"intercept": 0.0, "parents": {"y": 1.0}, "noise": 0.02},
}


def write_network(path, nodes=NETWORK):
    path.write_text(json.dumps({"variables": nodes}))
    return path


def screen_lines():
    """A screen of 2 x 4 x 2 x 2 x 2 rows, whose best yield, 91, is at b1, l3, s0, 0.2 and 120."""
    lines = ["entry,Base_SMILES,Ligand_SMILES,Solvent_SMILES,Concentration,Temp_C,yield"]
    for entry, (b, g, s, c, t) in enumerate(itertools.product((0, 1), range(4), (0, 1), (1, 2), (90, 120))):
        lines.append(f"{entry},b{b},l{g},s{s},0.{c},{t},{10 * b + 20 * g - 5 * s + 3 * c + t / 8}")
    return lines


def bowl_task(observations=30, trials=3, goal="minimize", max_set_size=None):
    """Y is best, at 0, for X = 101; left alone, its mean is 2 worse. W does nothing."""
    sign = "" if goal == "minimize" else "-"
    problem = Problem("Y", goal, (Knob("X", 97, 103), Knob("W", -2, 2)), max_set_size=max_set_size)
    equations = {"X": "normal(100, 1)", "W": "normal(0, 1)", "Y": f"normal({sign}(X - 101) ** 2, 0.1)"}
    suite = replace(RANDOM, observations=observations, trials=trials)
    return Task(suite, "bowl", "additive", Simulation(build_system(problem, equations)))


@dataclass
class Scripted:
    """Chooses the same setting every time, and keeps what it was shown."""

    setting: dict
    history: object = None
    countdown: tuple = ()

    def __call__(self, problem, seed):
        return self

    def propose(self, history, trials_left):
        self.countdown += (trials_left,)
        return Choice(self.setting, (0.5, 1.5))

    def conclude(self, history):
        self.history = history
        return Choice(self.setting, (2.0, 3.0), {"X": 0.9, "W": 0.6})


def run(final, during, *, held=(True, True), parents=None, seconds=1.0, peak_bytes=10**9):
    """A made-up campaign of one trial. In a `result`, whose span is 1 to 0, a value is its own regret."""

    def step(value, holds):
        return Step(pmap(), value, (-99, 99) if holds else (98, 99), seconds)

    return Run((step(during, held[1]),), step(final, held[0]), parents, peak_bytes)


def result(task, seeds, **runs):
    return Result(
        task, (1.0, 0.0), tuple(range(seeds)), pmap({name: (r,) * seeds for name, r in runs.items()})
    )
