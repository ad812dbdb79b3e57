"""The file of fitted priors: one fit to all the tables, and for each family one that never saw it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from cbo_cli.storage.files import read_bytes
from core.errors import InputError
from core.priors import Priors
from validation.priors import Fitted, fitted_fields

_MOST_BYTES = 10_000_000


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    fitted: dict[str, float | tuple[float, float]]
    without: dict[str, dict[str, float | tuple[float, float]]]


def priors_bytes(fitted: Fitted, without: Mapping[str, Fitted]) -> bytes:
    fits = {family: dict(fields) for family, fields in without.items()}
    document = {"version": 1, "fitted": dict(fitted), "without": fits}
    return msgspec.json.format(msgspec.json.encode(document, order="sorted"))


def read_priors(path: Path, base: Priors) -> Callable[[str], Priors]:
    """Return the priors for a family: those fitted without it, or the whole fit if that never met it."""
    try:
        stored = msgspec.json.decode(read_bytes(path, _MOST_BYTES), type=_File)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} was not written by `cbo benchmark priors --out`: {error}.") from error
    known = {name: type(value) for name, value in fitted_fields(base.network).items()}
    for fields in (stored.fitted, *stored.without.values()):
        if odd := [name for name, value in fields.items() if known.get(name) is not type(value)]:
            raise InputError(f"{path}: the model has no such prior as its {odd[0]!r}. Fit the priors again.")

    def of_family(family: str) -> Priors:
        changes: dict = stored.without.get(family, stored.fitted)
        return replace(base, network=replace(base.network, **changes))

    return of_family
