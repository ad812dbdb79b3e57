"""A checkpoint's arrays, checked against what is expected of them. Reading a policy needs no JAX."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cbo_cli.storage.checkpoint_file import Checkpoint
from core.errors import InputError
from core.policy.architectures import ARCHITECTURES, Params
from core.policy.features import EDITION
from core.policy.trained import blank_params


def arrays_like(wanted: Mapping[str, Any], checkpoint: Checkpoint, prefix: str) -> dict[str, NDArray]:
    """The arrays under `prefix`, which must have the names, shapes and types of `wanted`."""
    found = {
        name.removeprefix(prefix): array
        for name, array in checkpoint.arrays.items()
        if name.startswith(prefix)
    }
    for name in sorted(wanted.keys() | found.keys()):
        if (have := _layout(found.get(name))) != (need := _layout(wanted.get(name))):
            raise InputError(
                f"{checkpoint.source} does not fit this version of cbo: {prefix}{name} is {have} there and "
                f"{need} here. Use the version that wrote it, or train again."
            )
    return found


def params_of(checkpoint: Checkpoint) -> Params:
    """The policy's parameters, which can be read without the engine or the optimiser."""
    network, edition = checkpoint.header.network, checkpoint.header.edition
    if network not in ARCHITECTURES:
        raise InputError(f"{checkpoint.source} holds the unknown network {network!r}. Upgrade cbo.")
    if edition not in range(1, EDITION + 1):
        raise InputError(f"{checkpoint.source} takes the unknown edition {edition!r} of inputs. Upgrade cbo.")
    blank = blank_params(network, edition)
    wanted = {f"{name}/{part}": array for name, layer in blank.items() for part, array in layer.items()}
    found = arrays_like(wanted, checkpoint, "carry/learner/params/")
    return {name: {part: found[f"{name}/{part}"] for part in layer} for name, layer in blank.items()}


def _layout(leaf: Any) -> str:
    if leaf is None:
        return "absent"
    array = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
    return f"{array.dtype}{list(array.shape)}"
