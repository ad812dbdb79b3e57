"""The checkpoint format: safetensors, with a version and a checksum. docs/formats.md describes it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from cbo_cli.storage.files import read_bytes
from core.errors import InputError

VERSION = 1
FILE_NAME = "checkpoint.safetensors"

_MAX_BYTES = 2**36
_KEY = "cbo"


@dataclass(frozen=True)
class Header:
    step: int
    steps: int
    network: str
    knows_aims: bool
    rollbacks: tuple[str, ...]  # what went wrong before each
    config: dict[str, Any]  # ties the checkpoint to its run, as `systems` does
    systems: tuple[str, ...]

    @property
    def edition(self) -> int:
        """Of the inputs that the network takes. Release 0.1.0 had only one, and did not name it."""
        return self.config.get("edition", 1)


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
    remedy = "Restore it from a copy, or train again into a new folder."
    try:
        arrays = safetensors.numpy.load(data)
        # The library reads metadata only from a path, and a checkpoint may arrive from another process.
        table = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        header = json.loads(table["__metadata__"][_KEY])
        version, claimed = header["version"], header["sha256"]
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{source} is truncated, damaged or not a cbo checkpoint. {remedy}") from error
    if version != VERSION:
        raise InputError(f"{source} has format version {version}, but this cbo reads {VERSION}. Upgrade cbo.")
    del header["sha256"]
    if claimed != _checksum(header, arrays):
        raise InputError(f"{source} fails its checksum: it was altered or damaged. {remedy}")
    del header["version"]
    lists = {name: tuple(value) for name, value in header.items() if isinstance(value, list)}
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
