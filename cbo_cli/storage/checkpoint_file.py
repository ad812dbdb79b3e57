"""Reading and writing checkpoints: safetensors files with a version and a checksum.

Nothing here imports JAX, so a policy loads quickly. docs/formats.md describes the format.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from cbo_cli.host import command_line
from cbo_cli.storage.files import read_bytes
from cbo_cli.storage.migration import migrate
from core.errors import InputError
from core.learning.plugins import NO_PLUGINS, Plugins
from core.policy.architectures import ARCHITECTURES, Network, Params, architecture_name
from core.policy.trained import blank_params
from core.problem import Knob, Problem
from core.systems.system import System, build_system

VERSION = 2
FILE_NAME = "checkpoint.safetensors"

_MAX_BYTES = 2**36
_KEY = "cbo"


@dataclass(frozen=True)
class Header:
    """What a checkpoint says about its run."""

    step: int
    steps: int
    network: str
    input_format: int  # the layout of the state that the weights were trained on
    simulator_version: int  # of the simulator that played the half-played campaigns
    knows_aims: bool
    rollbacks: tuple[str, ...]  # the message of each rollback so far
    config: dict[str, Any]  # with `systems`, lets a resume check that the run's files are unchanged
    systems: tuple[str, ...]
    # The file and the SHA-256 of each part that came from a plugin, by its kind and name.
    plugins: dict[str, Any] = field(default_factory=dict)
    family: dict[str, Any] | None = None  # see `family_record`


@dataclass(frozen=True, eq=False)
class Checkpoint:
    header: Header
    arrays: Mapping[str, NDArray]
    source: str = "The checkpoint"  # how messages name it


def encode(checkpoint: Checkpoint) -> bytes:
    arrays = {name: np.array(array, order="C") for name, array in checkpoint.arrays.items()}
    header = {"version": VERSION, **asdict(checkpoint.header)}
    return safetensors.numpy.save(arrays, {_KEY: json.dumps(header | {"sha256": _checksum(header, arrays)})})


def decode(data: bytes, source: str) -> Checkpoint:
    """Verify a checkpoint's bytes, and migrate it to today's format. `source` names it in messages."""
    remedy = "Restore it from a copy, or train again into a new folder."
    try:
        arrays = safetensors.numpy.load(data)
        # The library reads metadata only from a path, and a checkpoint may arrive from another process.
        table = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        header = json.loads(table["__metadata__"][_KEY])
        version, claimed = header["version"], header["sha256"]
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{source} is truncated, damaged or not a cbo checkpoint. {remedy}") from error
    if version not in range(1, VERSION + 1):
        raise InputError(f"{source} has format version {version}, but this cbo reads {VERSION}. Upgrade cbo.")
    del header["sha256"]
    if claimed != _checksum(header, arrays):
        raise InputError(f"{source} fails its checksum: it was altered or damaged. {remedy}")
    del header["version"]
    header, arrays = migrate(version, header, arrays)
    lists: dict[str, Any] = {name: tuple(value) for name, value in header.items() if isinstance(value, list)}
    return Checkpoint(Header(**header | lists), arrays, source)


def read_checkpoint(folder: Path) -> Checkpoint:
    path = folder / FILE_NAME
    if not path.exists():
        raise InputError(
            f"{folder} holds no {FILE_NAME}. Give a folder that `cbo train` wrote, or --resume that run."
        )
    return decode(read_bytes(path, _MAX_BYTES), str(path))


def _checksum(header: Mapping[str, Any], arrays: Mapping[str, NDArray]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def arrays_like(wanted: Mapping[str, Any], checkpoint: Checkpoint, prefix: str) -> dict[str, NDArray]:
    """Return the arrays under `prefix`, and refuse any that differ from `wanted` in name, shape or type."""
    found = {
        name.removeprefix(prefix): array
        for name, array in checkpoint.arrays.items()
        if name.startswith(prefix)
    }
    for name in sorted(wanted.keys() | found.keys()):
        if (have := _layout(found.get(name))) != (need := _layout(wanted.get(name))):
            files = {file for file, _ in checkpoint.header.plugins.values()}
            code = " and of ".join(["cbo", *(f"the plugin {file}" for file in sorted(files))])
            raise InputError(
                f"{checkpoint.source} does not fit this version of {code}: {prefix}{name} is {have} there "
                f"and {need} here. Use the version that wrote it, or train again."
            )
    return found


def edited_plugins(checkpoint: Checkpoint, plugins: Plugins, parts: Iterable[str]) -> list[str]:
    """List the files of a run's `parts` that have changed since. Refuse a part that is not loaded."""
    then = {part: checkpoint.header.plugins[part] for part in parts if part in checkpoint.header.plugins}
    if missing := [part for part in then if part not in plugins.origins]:
        flags = " ".join(dict.fromkeys(f"--plugin {command_line(then[part][0])}" for part in missing))
        raise InputError(
            f"{checkpoint.source} needs the {' and the '.join(missing)}, and a run never loads a plugin by "
            f"itself. It was trained with {flags}; give that if you trust the code."
        )
    now = plugins.origins
    return sorted({now[part].file for part, (_, sha256) in then.items() if now[part].sha256 != sha256})


def network_of(checkpoint: Checkpoint, plugins: Plugins) -> Network:
    header = checkpoint.header
    if (part := f"network {header.network}") in header.plugins:
        edited_plugins(checkpoint, plugins, [part])
        return plugins.networks[header.network]
    if (network := architecture_name(header.network, header.input_format)) not in ARCHITECTURES:
        raise InputError(f"{checkpoint.source} holds the unknown network {network!r}. Upgrade cbo.")
    return network


def params_of(checkpoint: Checkpoint, plugins: Plugins = NO_PLUGINS) -> Params:
    """Return the policy's parameters, checked against the shapes of its network."""
    blank = blank_params(network_of(checkpoint, plugins))
    wanted = {f"{name}/{part}": array for name, layer in blank.items() for part, array in layer.items()}
    found = arrays_like(wanted, checkpoint, "carry/learner/params/")
    return {name: {part: found[f"{name}/{part}"] for part in layer} for name, layer in blank.items()}


def family_record(family: System) -> dict[str, Any]:
    """Return what a policy needs of its family. Unlike a system file, this names no other file."""
    return {
        "target": family.problem.target,
        "knobs": [[knob.name, knob.low, knob.high, list(knob.choices)] for knob in family.problem.knobs],
        "equations": {name: equation.text for name, equation in family.equations},
        "hidden": sorted(family.hidden - family.parameters),
        "parameters": sorted(family.parameters),
    }


def family_in(checkpoint: Checkpoint) -> System | None:
    """Return the family that the policy was trained on, if any. Its problem has only a target and knobs."""
    if (record := checkpoint.header.family) is None:
        return None
    knobs = tuple(
        Knob(name, low, high, choices=tuple(choices)) for name, low, high, choices in record["knobs"]
    )
    equations = dict(record["equations"])
    parameters = {name: equations.pop(name) for name in record["parameters"]}
    return build_system(Problem(record["target"], "maximize", knobs), equations, record["hidden"], parameters)


def _layout(leaf: Any) -> str:
    if leaf is None:
        return "absent"
    array = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
    return f"{array.dtype}{list(array.shape)}"
