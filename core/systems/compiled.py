"""Systems of equations, compiled by JAX so that training can simulate them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from core.errors import InputError
from core.problem import Problem
from core.systems.families import stack_tasks
from core.systems.system import System, draw_parameters, member, sample, solve
from core.systems.tasks import Task

MEMBERS = 256


@dataclass(frozen=True)
class EquationSimulator:
    """A `Simulator` of the given systems.

    A task's `model` counts through the systems in turn. The number of whole turns picks a family's member.
    """

    systems: tuple[System, ...]
    draws: int = 256

    def __call__(self, model: Array, key: Array, sets: Array, values: Array, count: int) -> Array:
        branches = [partial(_simulate, system, count) for system in self.systems]
        return jax.lax.switch(model % len(branches), branches, model // len(branches), key, sets, values)


def _simulate(system: System, count: int, number: Array, key: Array, sets: Array, values: Array) -> Array:
    total = sum(len(equation.draws) for _, equation in system.equations)
    uniforms = iter(jax.random.uniform(key, (total, count), minval=1e-7, maxval=1 - 1e-7))
    quantiles = {
        "uniform": lambda u: u,
        "normal": jax.scipy.special.ndtri,
        "laplace": lambda u: -jnp.sign(u - 0.5) * jnp.log(2 * jnp.minimum(u, 1 - u)),
    }

    members = [draw_parameters(system, seed) for seed in range(2 * MEMBERS if system.parameters else 0)]

    def intervene(name: str, natural: Array) -> Array:
        if name in system.parameters:
            return jnp.array([values[name] for values in members])[number]
        if name not in system.problem.knob_names:
            return natural
        column = system.variables.index(name)
        return jnp.where(sets[:, column, None], values[:, column, None], natural)

    solved = solve(system, lambda kind: quantiles[kind](next(uniforms)), intervene, jnp)
    columns = [solved[name] for name in system.variables] + [0.0] * (sets.shape[1] - len(system.variables))
    return jnp.stack([jnp.broadcast_to(column, (len(sets), count)) for column in columns], -1).astype(float)


def equation_bank(systems: Sequence[System], *, unseen: bool = False) -> tuple[EquationSimulator, Task]:
    """Return a simulator of `systems`, and their tasks padded to one size.

    A family gives `MEMBERS` tasks, and other ones if they are to be `unseen`.
    """
    padded = max(len(system.variables) for system in systems)
    choices = max(len(knob.choices) for system in systems for knob in system.problem.knobs)
    families = any(system.parameters for system in systems)
    tasks = [
        _task(number * len(systems) + index, member(system, number), padded, max(choices, 1))
        for number in (range(unseen * MEMBERS, (1 + unseen) * MEMBERS) if families else [0])
        for index, system in enumerate(systems)
    ]
    return EquationSimulator(tuple(systems)), stack_tasks(tasks)


def beyond_simulation(problem: Problem) -> list[str]:
    """List the parts of the problem that a simulated campaign would ignore."""
    stated: dict[str, object] = {
        "mixtures or limits": problem.mixtures or problem.limits,
        "[objectives]": problem.objectives,
        'the goal "match"': problem.goal == "match",
        "`constraints`": problem.constraints,
        "`exclude`": problem.exclude,
        "`candidates`": problem.candidates,
        "`context`": problem.context,
        "text choices": any(knob.categorical for knob in problem.knobs),
    }
    stated |= {f"a `step` for {knob.name!r}": knob.step for knob in problem.knobs}
    stated |= {f"a log `scale` for {knob.name!r}": knob.scale == "log" for knob in problem.knobs}
    return [name for name, given in stated.items() if given]


def _task(index: int, system: System, padded: int, most_choices: int) -> Task:
    problem, names = system.problem, system.variables
    if beyond := beyond_simulation(problem):
        raise InputError(
            f"The compiled loop cannot use a system with {' or '.join(beyond)}. Leave that out, or "
            "train with `cbo train --loop served`."
        )
    outcomes = sample(system, {}, 0, 4096)[problem.target]
    if outcomes.std() <= 1e-5 * abs(outcomes.mean()):
        raise InputError(
            f"The target {problem.target!r} barely varies when nothing is set, and rewards are measured in "
            "its standard deviations. Give it or its causes some noise, or subtract its large offset."
        )
    knobs, integer = np.zeros((2, padded), bool)
    low, high = np.zeros((2, padded))
    choices = np.full((padded, most_choices), np.inf)
    for knob in problem.knobs:
        at = names.index(knob.name)
        knobs[at], integer[at] = True, knob.integer
        low[at], high[at] = (
            (np.ceil(knob.low), np.floor(knob.high)) if knob.integer else (knob.low, knob.high)
        )
        choices[at, : len(knob.choices)] = knob.choices
    each = np.arange(padded)
    parents = np.isin(each, [names.index(name) for name in system.parents(problem.target)])
    fewest = max(len(problem.always_set), 1)
    space = (each < len(names), knobs, low, high, integer, choices, names.index(problem.target))
    return Task(index, parents, *space, problem.sign, fewest, problem.set_size, outcomes.std())
