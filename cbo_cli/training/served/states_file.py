"""The priced states of one campaign, as a file of a run. docs/formats.md describes it."""

import hashlib
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from core.errors import InputError
from core.policy.features import State
from core.served.experience import Experience

VERSION = 1
FOLDER = "states"
_DIGEST = hashlib.sha256().digest_size


def path_of(run: Path, number: int) -> Path:
    return run / FOLDER / f"{number:06d}.states"


def encode(experience: Experience | None) -> bytes:
    arrays = {"version": np.array(VERSION)}
    if experience is not None:
        arrays |= experience.states._asdict() | {"rewards": experience.rewards, "lessons": experience.lessons}
    body = safetensors.numpy.save(arrays)
    return body + hashlib.sha256(body).digest()


def decode(data: bytes, source: Path) -> Experience | None:
    body = data[:-_DIGEST]
    if hashlib.sha256(body).digest() != data[-_DIGEST:]:
        raise InputError(f"{source} is truncated or damaged. Restore it from a copy, or train again.")
    arrays = safetensors.numpy.load(body)
    if (version := arrays.pop("version").item()) != VERSION:
        raise InputError(f"{source} has format version {version}, but this cbo reads {VERSION}. Upgrade cbo.")
    if not arrays:
        return None
    return Experience(State(*(arrays[name] for name in State._fields)), arrays["rewards"], arrays["lessons"])
