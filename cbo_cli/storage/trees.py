"""Nested states as named arrays, and back. The structure comes from a template, so nothing is pickled."""

from typing import Any

import haiku as hk
import jax
import numpy as np
from numpy.typing import NDArray

from cbo_cli.storage.checkpoint_file import Checkpoint
from core.errors import InputError
from core.policy import networks
from core.policy.features import EDITION


def named(tree: Any) -> dict[str, NDArray]:
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def restored(template: Any, checkpoint: Checkpoint, prefix: str = "") -> Any:
    """The arrays under `prefix`, arranged like `template`, whose shapes and types they must have."""
    wanted = {prefix + _name(path): leaf for path, leaf in jax.tree.leaves_with_path(template)}
    found = {name: array for name, array in checkpoint.arrays.items() if name.startswith(prefix)}
    for name in sorted(wanted.keys() | found.keys()):
        if (have := _layout(found.get(name))) != (need := _layout(wanted.get(name))):
            raise InputError(
                f"{checkpoint.source} does not fit this version of cbo: {name} is {have} there and {need} "
                "here. Use the version that wrote it, or train again."
            )
    leaves = [found[name] if hasattr(leaf, "dtype") else found[name].item() for name, leaf in wanted.items()]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def params_of(checkpoint: Checkpoint) -> hk.Params:
    """The policy's parameters, which can be read without the engine or the optimiser."""
    network, edition = checkpoint.header.network, checkpoint.header.edition
    if network not in networks.NETWORKS:
        raise InputError(f"{checkpoint.source} holds the unknown network {network!r}. Upgrade cbo.")
    if edition not in range(1, EDITION + 1):
        raise InputError(f"{checkpoint.source} takes the unknown edition {edition!r} of inputs. Upgrade cbo.")
    template = jax.eval_shape(lambda: networks.initial_params(network, jax.random.key(0), edition))
    return restored(template, checkpoint, "carry/learner/params/")


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _layout(leaf: Any) -> str:
    if leaf is None:
        return "absent"
    array = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
    return f"{array.dtype}{list(array.shape)}"
