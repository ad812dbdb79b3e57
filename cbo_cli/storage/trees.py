"""Flattening a nested state into named arrays, and back.

A template gives the structure; nothing is pickled.
"""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from cbo_cli.storage.checkpoint_file import Checkpoint, arrays_like


def named(tree: Any) -> dict[str, NDArray]:
    """Return each array of `tree` under its path, such as `carry/learner/params/head/w`."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def restored(template: Any, checkpoint: Checkpoint, prefix: str = "") -> Any:
    """Arrange the arrays under `prefix` like `template`, whose shapes and types they must have."""
    wanted = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(template)}
    found = arrays_like(wanted, checkpoint, prefix)
    leaves = [found[name] if hasattr(leaf, "dtype") else found[name].item() for name, leaf in wanted.items()]
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
