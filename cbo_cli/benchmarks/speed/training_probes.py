"""Probes that time training: a step, its update alone, and a whole run."""

import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.storage.trees import named
from cbo_cli.terminal.output import warn
from cbo_cli.training.config_file import Recipe
from cbo_cli.training.directory import RunDirectory
from cbo_cli.training.trainer import Progress, Trainer
from core.learning import advantages, engine, losses, training
from core.learning.algorithms import grpo
from core.learning.config import TrainConfig
from core.learning.types import Batch, Hyper, Learner, Plan
from core.rewards.weights import Weights
from core.simulation import episodes
from core.simulation.course import Course, family_course
from core.systems.families import Family
from validation.speed.checks import Measurement, timed
from validation.speed.flops import matmul_flops

_USUAL = TrainConfig(network="basic", passes=4, entropy=0.01, learning_rate=3e-4, advantage="grpo")
_UNITS = np.ones(len(Weights().channels), np.float32)  # The scale of the rewards does not affect the time.
_MATRIX = 2048


def step(
    scratch: Path, seed: int, variables: int, group_size: int = 64, states: int = _USUAL.batch_size
) -> Measurement:
    config, course = (
        replace(_USUAL, seed=seed, group_size=group_size, batch_size=states),
        _course(variables, seed),
    )
    state = training.begin(config, course, _UNITS)

    def advance() -> None:
        nonlocal state
        state = training.advance(config, course, state)[0]

    measurement = timed(advance, 20 if variables < 50 else 3, time.perf_counter)
    plan, hyper = training.plan_of(config, course), training.hyper_of(config, _UNITS, 0.0)
    program = jax.make_jaxpr(partial(engine.step, plan))(hyper, course.lessons[0].bank, state.carry)
    facts = {
        # A group is drawn from a pool whose members are each scored once, so repeats must not count.
        "interventions": states * min(group_size, episodes.POOL),
        "matmul_flops": matmul_flops(program.jaxpr, config.passes),
    }
    return replace(measurement, facts=facts)


def matmul(scratch: Path, seed: int) -> Measurement:
    enable_compilation_cache()
    matrix = jax.random.normal(jax.random.key(seed), (_MATRIX, _MATRIX))
    measurement = timed(lambda: jnp.matmul(matrix, matrix).block_until_ready(), 7, time.perf_counter)
    return replace(measurement, facts={"matmul_flops": 2 * _MATRIX**3})


def run(scratch: Path, seed: int, steps: int, repeats: int) -> Measurement:
    """Time the loop of `cbo train`, with its metrics and checkpoints."""
    recipe, course = Recipe(replace(_USUAL, seed=seed, steps=steps)), _course(6, seed)
    directory = RunDirectory(scratch / "run")
    start = Progress(training.begin(recipe.config, course, _UNITS))
    directory.create(recipe)
    warm_up = Trainer(
        replace(recipe, config=replace(recipe.config, steps=1)), course, engine.step, None, warn
    )
    trainers = iter([warm_up, *[Trainer(recipe, course, engine.step, directory, warn)] * repeats])
    measurement = timed(lambda: next(trainers).finish(start, lambda _: None), repeats, time.perf_counter)
    shutil.rmtree(directory.path)
    return measurement


def update(scratch: Path, seed: int, network: str) -> Measurement:
    """Time one GRPO update, and save its inputs, loss and gradient in `scratch` for PyTorch to repeat."""
    config, course = replace(_USUAL, seed=seed), _course(6, seed)
    batch = training.advance(config, course, training.begin(config, course, _UNITS))[2]
    config = replace(config, network=network)
    plan, hyper = training.plan_of(config, course), training.hyper_of(config, _UNITS, config.learning_rate)
    learner, compiled = training.untrained(config, course).learner, jax.jit(partial(grpo.update, plan))
    measurement = timed(lambda: jax.block_until_ready(compiled(hyper, learner, batch)), 30, time.perf_counter)
    # Compare far from the policy that acted, where the clip and the KL penalty are both active.
    moved = compiled(hyper._replace(learning_rate=np.float32(0.01)), learner, batch)[0]
    np.savez(scratch / f"update-{network}.npz", allow_pickle=False, **update_case(plan, hyper, moved, batch))
    return measurement


def update_case(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> dict[str, NDArray]:
    """One update's inputs as named arrays, with the loss and the gradient that we compute from them."""

    def loss(params: dict) -> jax.Array:
        scores = advantages.grpo_advantages(plan, hyper, batch)
        new = losses.log_policy(plan.network, params, batch.states)
        return losses.surrogate_loss(hyper, batch.log_probs, new, batch.actions, scores)[0]

    value, gradient = jax.jit(jax.value_and_grad(loss))(learner.params)
    return named(
        {"hyper": hyper, "batch": batch, "params": learner.params, "gradient": gradient, "loss": value}
    )


def _course(variables: int, seed: int) -> Course:
    enable_compilation_cache()
    return family_course(Family(variables, variables), seed, size=32)
