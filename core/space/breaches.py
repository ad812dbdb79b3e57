"""Which of a problem's rules some given settings break."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from core.problem import Knob, Setting
from core.space.layout import Space
from core.space.rules import Rules


def breaches(space: Space, settings: Sequence[Setting]) -> Iterator[tuple[NDArray, str]]:
    """For each rule that is broken, the places of the settings that break it, and the rule in words."""
    names, encode = space.rules.names, space.encoding.history.encode
    rows = [[encode(name, each[name]) if name in each else np.nan for name in names] for each in settings]
    numbers = np.array(rows, float).reshape(-1, len(names))
    for broken, rule in (*_of_knobs(space, numbers), *_between_knobs(space, numbers)):
        if broken.any():
            yield np.flatnonzero(broken), rule


def _of_knobs(space: Space, numbers: NDArray) -> Iterator[tuple[NDArray, str]]:
    for knob, axis, column in zip(space.knobs, space.axes, numbers.T, strict=True):
        nearest = axis.nearest(column) if np.isfinite(axis.size) else column.clip(knob.low, knob.high)
        yield np.abs(nearest - column) > 1e-12 * max(abs(knob.low), abs(knob.high)), _allowed_values(knob)


def _allowed_values(knob: Knob) -> str:
    if knob.choices:
        return f"{knob.name} is one of its {len(knob.choices)} choices"
    kind = "a whole number" if knob.integer else "a number"
    steps = f" in steps of {knob.step:.12g}" if knob.step else ""
    return f"{knob.name} is {kind} from {knob.low:.12g} to {knob.high:.12g}{steps}"


def _between_knobs(space: Space, numbers: NDArray) -> Iterator[tuple[NDArray, str]]:
    problem, rules, is_set = space.encoding.problem, space.rules, ~np.isnan(numbers)

    def named(places: Sequence[int] | NDArray) -> str:
        return ", ".join(rules.names[at] for at in places)

    none = Rules(rules.names, (), (), ())
    for blend in rules.blends:
        kept = replace(none, blends=(blend,)).kept(numbers)
        yield ~kept, f"{named(blend.members)} sum to {blend.total:.12g}"
    for excess, (_, constraint) in zip(rules.excess(numbers).T, rules.constraints, strict=True):
        yield ~(excess <= 0), constraint.text
    for exclusion, combination in zip(rules.exclusions, problem.exclude, strict=True):
        values = " with ".join(f"{name} = {value}" for name, value in sorted(combination.items()))
        yield ~replace(none, exclusions=(exclusion,)).kept(numbers), f"{values} is excluded"
    for link in space.links:
        yield ~link.holds(numbers), f"{named([link.driver, link.driven])} move in step, as in every row"
    for members in space.together:
        yield is_set[:, members].any(1) & ~is_set[:, members].all(1), f"{named(members)} are set together"
    yield is_set @ space.sizes > space.most, f"at most {space.most} of the knobs are set at once"
    if space.table is not None:
        listed, _ = space.table.nearest(space.encoding.positions(numbers))
        yield ~listed & is_set[:, space.table.members].any(1), "only the allowed candidates are tried"
