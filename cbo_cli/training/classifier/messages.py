"""The question that the language model is sent, and the parsing of its answer. No user data is sent."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_INSTRUCTIONS = (
    "You sort experiments into approaches. The input is a JSON list of groups. A group is a list of "
    "experiments on one system, each setting some variables to levels from -1 (far below the usual value) "
    "to 1 (far above it). Within each group, give experiments that follow the same approach the same whole "
    'number, and others different ones. Answer with JSON alone: {"groups": [[0, 0, 1], [0, 1]]}, with one '
    "list for each group and one number for each experiment, in order."
)

SCHEMA = {
    "type": "object",
    "properties": {"groups": {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}}},
    "required": ["groups"],
    "additionalProperties": False,
}

Groups = Sequence[Sequence[str]]


class UnansweredError(Exception):
    """The model gave no usable answer. The message never quotes the server, which may echo the key."""


def describe(sets: NDArray, values: NDArray) -> str:
    """Write one intervention as text, with variables by position and levels to one decimal."""
    return " ".join(f"x{at}={values[at]:+z.1f}" for at in np.flatnonzero(sets))


def question(groups: Groups) -> list[dict[str, str]]:
    return [{"role": "system", "content": _INSTRUCTIONS}, {"role": "user", "content": json.dumps(groups)}]


def content_of(body: str) -> str:
    """Extract the text of a chat completion's first choice."""
    match _parsed(body):
        case {"choices": [{"message": {"content": str(text)}}, *_]} if text.strip():
            return text
    raise UnansweredError("the reply held no answer")


def labels_of(text: str, groups: Groups) -> list[list[int]]:
    """Parse an answer into one label for each experiment, renumbered from 0 within each group."""
    answer = _parsed(text)
    labels = answer.get("groups") if isinstance(answer, dict) else None
    if not isinstance(labels, list) or not all(isinstance(group, list) for group in labels):
        raise UnansweredError("the answer had no list of groups")
    if list(map(len, labels)) != list(map(len, groups)):
        raise UnansweredError("the answer did not have one label for each intervention")
    if any(type(label) is not int for group in labels for label in group):
        raise UnansweredError("the answer's labels were not whole numbers")
    return [list(map(sorted(set(group)).index, group)) for group in labels]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UnansweredError("the answer was not JSON") from error
