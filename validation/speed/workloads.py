"""The campaign that the speed benchmark decides on, at any size."""

import numpy as np

from core.history import History, tell
from core.problem import Knob, Problem
from core.systems.system import System, build_system
from validation.regret.worlds import Simulation

EXPERIMENTS = 20
_RESPONSES = ("{}", "2 * tanh({})", "2 * sin({})")


def layered_system(variables: int, seed: int) -> System:
    """Each variable has up to two earlier causes, the last is the target, and every second one is a knob."""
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
    """Observations, and then `EXPERIMENTS` rows that each set two knobs at random."""
    world, generator = Simulation(system), np.random.default_rng(seed)
    history = world.observe(rows - EXPERIMENTS, (seed, 0))
    for trial in range(1, EXPERIMENTS + 1):
        chosen = generator.choice(system.problem.knob_names, 2, replace=False)
        setting = {str(name): generator.uniform(-3, 3) for name in chosen}
        history = tell(history, setting, world.measure(setting, (seed, trial)))
    return history
