"""The priors that `--vary` asks for."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from difflib import get_close_matches
from typing import Any

from core.errors import InputError
from core.priors import PRIORS, Priors


def varied_priors(changes: Iterable[str]) -> Priors:
    """Each change is `group.name=value`, where the value is a number, or numbers with commas between."""
    priors, known = PRIORS, [f"{group}.{name}" for group, names in asdict(PRIORS).items() for name in names]
    for change in changes:
        key, _, text = (part.strip() for part in change.partition("="))
        if key not in known:
            hint = "".join(f" Did you mean {name}?" for name in get_close_matches(key, known, 1))
            raise InputError(f"--vary {change}: write NAME=VALUE, with a name from docs/model.md.{hint}")
        group, name = key.split(".")
        usual = getattr(getattr(PRIORS, group), name)
        try:
            value = _like(usual, json.loads(f"[{text}]" if isinstance(usual, tuple) else text))
        except (ValueError, TypeError, OverflowError) as error:
            example = json.dumps(usual).removeprefix("[").removesuffix("]").replace(" ", "")
            raise InputError(f"--vary {change}: give a value of the same form as {key}={example}.") from error
        priors = replace(priors, **{group: replace(getattr(priors, group), **{name: value})})
    return priors


def _like(usual: Any, given: Any) -> Any:
    if isinstance(usual, tuple):
        parts = [_like(*pair) for pair in zip(usual, given, strict=True)]
        return type(usual)(*parts) if hasattr(usual, "_fields") else tuple(parts)
    if not math.isfinite(given):
        raise ValueError(given)
    return int(given) if isinstance(usual, int) and given == int(given) else float(given)
