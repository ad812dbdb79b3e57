"""The training step spread over several devices.

It is the same program as on one device: only the layout of its arrays is stated, and the compiler adds the
communication. No gradient is averaged by hand, so none can be scaled by the number of devices.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from core.errors import InputError
from core.learning import engine
from core.learning.types import Hyper, Plan
from core.simulation.episodes import STATES, VARIABLES
from core.systems.tasks import Task


def mesh_shape(devices: int, states: int, variable_shards: int | None = None) -> tuple[int, int]:
    """Return the grid of devices: how many divide the states, and how many the model's variables.

    States need no communication until the gradient is summed, so they get as many devices as they can fill.
    """
    if variable_shards is None:
        variable_shards = next(
            n for n in range(1, devices + 1) if devices % n == 0 and devices // n <= states
        )
    if devices % variable_shards:
        raise InputError(
            f"--variable-shards is {variable_shards}, but must divide the number of devices, {devices}."
        )
    return devices // variable_shards, variable_shards


def mesh_of(devices: Sequence[jax.Device], states: int, variable_shards: int | None = None) -> Mesh:
    grid = np.array(devices).reshape(mesh_shape(len(devices), states, variable_shards))
    return Mesh(grid, (STATES, VARIABLES))


def step_on(mesh: Mesh) -> engine.Step:
    """Return `engine.step` laid out on `mesh`. Its carry may come from the host or from an earlier step."""
    return engine.step if mesh.size == 1 else partial(_step, mesh)


def to_host(tree: Any) -> Any:
    """Gather every array of `tree` into NumPy. Every process must call this at the same point."""

    def fetch(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        if not (leaf.is_fully_addressable or leaf.is_fully_replicated):
            return multihost_utils.process_allgather(leaf, tiled=True)
        return np.asarray(leaf)

    return jax.tree.map(fetch, tree)


def _step(mesh: Mesh, plan: Plan, hyper: Hyper, bank: Task, carry: engine.Carry) -> Any:
    whole = NamedSharding(mesh, PartitionSpec())
    hyper, bank = jax.tree.map(partial(_place, sharding=whole), (hyper, bank))
    carry = jax.tree.map(_place, carry, _layout(mesh, carry))
    with jax.set_mesh(mesh):
        return _compiled(mesh)(plan, hyper, bank, carry)


@cache
def _compiled(mesh: Mesh) -> engine.Step:
    def sharded_step(plan: Plan, hyper: Hyper, bank: Task, carry: engine.Carry) -> Any:
        carry, metrics, batch = engine.step(plan, hyper, bank, carry)
        carry = jax.lax.with_sharding_constraint(carry, _layout(mesh, carry))
        return carry, jax.lax.with_sharding_constraint(metrics, PartitionSpec()), batch

    return jax.jit(sharded_step, static_argnums=0)


def _layout(mesh: Mesh, carry: engine.Carry) -> engine.Carry:
    """Return the carry's sharding between steps: the learner replicated, and the campaigns divided.

    Outside a compiled step an axis can be divided only evenly, so one that does not divide is replicated.
    """
    whole = NamedSharding(mesh, PartitionSpec())

    def divided(leaf: Any) -> NamedSharding:
        fits = leaf.shape and len(leaf) % mesh.shape[STATES] == 0
        return NamedSharding(mesh, PartitionSpec(STATES)) if fits else whole

    return jax.tree.map(lambda _: whole, carry)._replace(running=jax.tree.map(divided, carry.running))


def _place(leaf: Any, sharding: NamedSharding) -> jax.Array:
    """Put an array on the devices. Every process holds the same host values, so none need be sent."""
    if isinstance(leaf, jax.Array) and len(leaf.sharding.device_set) > 1:
        return jax.device_put(leaf, sharding)
    values = np.asarray(leaf)
    return jax.make_array_from_callback(values.shape, sharding, lambda index: values[index])
