"""The systems and histories, of any size, on which the speed benchmark times decisions."""

from dataclasses import replace

import numpy as np

from core.history import History, tell
from core.problem import Knob, Problem
from core.systems.system import System, build_system
from validation.regret.simulators import Simulation

EXPERIMENTS = 20
_RESPONSES = ("{}", "2 * tanh({})", "2 * sin({})")


def layered_system(variables: int, seed: int) -> System:
    """A system in which each variable has up to two earlier causes.

    The last variable is the target, and every second one is a knob.
    """
    generator = np.random.default_rng(seed)
    names = [f"v{index:03}" for index in range(variables)]
    equations = {}
    for index, name in enumerate(names):
        terms = [
            f"{generator.uniform(0.4, 0.8):.2f} * {generator.choice(_RESPONSES).format(names[cause])}"
            for cause in generator.permutation(index)[:2]
        ]
        equations[name] = " + ".join([*terms, "normal(0, 1)"])
    knobs = tuple(Knob(name, -3, 3) for name in names[:-1:2])
    return build_system(Problem(names[-1], "maximize", knobs), equations)


def running_campaign(system: System, rows: int, seed: int) -> History:
    """A history of observations that ends with `EXPERIMENTS` rows, each setting two knobs at random."""
    simulator, generator = Simulation(system), np.random.default_rng(seed)
    history = simulator.observe(rows - EXPERIMENTS, (seed, 0))
    for trial in range(1, EXPERIMENTS + 1):
        chosen = generator.choice(system.problem.knob_names, 2, replace=False)
        setting = {str(name): generator.uniform(-3, 3) for name in chosen}
        history = tell(history, setting, simulator.measure(setting, (seed, trial)))
    return history


def designed_system(seed: int, knobs: int = 8, intermediates: int = 3) -> System:
    """A process in which each intermediate depends on three knobs, and the target peaks in each."""
    generator = np.random.default_rng(seed)
    settable, measured = [f"k{at:02}" for at in range(knobs)], [f"m{at}" for at in range(intermediates)]
    equations = dict.fromkeys(settable, "uniform(-2, 2)")
    for name in measured:
        terms = [generator.choice(_RESPONSES).format(knob) for knob in generator.permutation(settable)[:3]]
        equations[name] = f"({' + '.join(terms)}) / 2 + normal(0, 0.1)"
    equations["y"] = " + ".join([*(f"exp(-({name} - 0.5) ** 2)" for name in measured), "normal(0, 0.1)"])
    problem = Problem("y", "maximize", tuple(Knob(name, -2, 2) for name in settable), designed=True)
    return build_system(problem, equations)


def designed_campaign(system: System, rows: int, seed: int) -> History:
    """A history in which each row sets every knob at random."""
    history = Simulation(system).observe(rows, (seed, 0))
    return replace(history, was_set=np.tile(np.isin(history.names, system.problem.knob_names), (rows, 1)))
