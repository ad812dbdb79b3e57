"""Build a problem's `Space`, and name the rules that conflict or that given settings break."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.errors import InputError
from core.history import History
from core.problem import Knob, Problem, Setting
from core.space.axes import Axis, Coupling, axis_of, couplings_of, listing, narrowed
from core.space.encoding import Encoding, distinct
from core.space.layout import Space, table_of
from core.space.rules import Rules, rules_of
from core.space.sampling import every_point, random_subsets, random_values
from core.space.snapping import allowed_near, snap

__all__ = ["Space", "breaches", "build_space", "holding"]

_ATTEMPTS = (128, 4096)  # random starts in looking for allowed points: at first, and if those find too few
_ROUNDS = 50  # of moving a start towards the constraints
_ENOUGH = 16  # allowed points
_WALKS = 3  # rounds of random steps from the allowed points, to find more
# If the rules leave less than this share of a range, distances are measured against what is left.
_NARROW = 0.25

Removal = Callable[[Problem], Problem]


def build_space(problem: Problem, history: History) -> Space:
    """Build the space, or raise an error that names the rules which cannot be kept together.

    The history supplies only the order of the columns and of the labels.
    """
    space = _laid_out(problem, history)
    _check_sizes(space)
    if (found := _explored(space)) is not None:
        return found
    *others, last = _conflict(problem, lambda fewer: _explored(_laid_out(fewer, history)) is not None)
    if others:
        raise InputError(
            f"No setting within the knobs' ranges keeps all of these: {'; '.join(others)}; and {last}. "
            "Loosen or remove one of them, or widen the knobs."
        )
    raise InputError(
        f"No setting within the knobs' ranges agrees with {last}. Change it, or widen the knobs."
    )


def holding(space: Space, values: Mapping[int, list[float]], known: NDArray) -> Space | None:
    """Restrict the knobs at the given indices to the given values. Returns None if no allowed point is left.

    `known` are points to try first.
    """
    axes = [listing(values[at]) if at in values else axis for at, axis in enumerate(space.axes)]
    table = space.table
    for at in values:
        if table is not None and space.tabled[at]:
            column = table.numbers[:, table.members == at][:, 0]
            table = table.only(np.isin(column, values[at]) | np.isnan(column))
    couplings = _couplings(space.encoding, axes, space.rules)
    held = replace(
        space, axes=narrowed(axes, couplings), couplings=couplings, table=table, every=None, budget=np.inf
    )
    found = _explored(replace(held, anchors=known[:0]), known)
    return found and replace(found, widths=space.widths, budget=space.budget)


def _laid_out(problem: Problem, history: History) -> Space:
    """Build the space's axes, rules and blocks, without yet looking for allowed points."""
    encoding = Encoding(problem, history)
    knobs, rules, candidates = encoding.knobs, rules_of(encoding), problem.candidates
    axes = [axis_of(knob, history) for knob in knobs]
    couplings = _couplings(encoding, axes, rules)
    table = None if candidates is None else table_of(candidates, encoding, axes, rules)
    joined = [blend.members for blend in rules.blends]
    joined += [encoding.places([tie.leader, tie.follower]) for tie in problem.ties]
    together = [*joined, *(members for members, _ in rules.constraints)]
    if not problem.designed:  # A knob that is left alone could take any value, and so break a constraint.
        joined = together + ([] if table is None else [table.members])
    blocks = np.arange(len(knobs))
    for members in joined:
        blocks[np.isin(blocks, blocks[members])] = blocks[members].min()
    return Space(
        encoding=encoding,
        optional=np.array([knob.name not in problem.always_set for knob in knobs]),
        most=problem.set_size,
        axes=narrowed(axes, couplings),
        rules=rules,
        couplings=couplings,
        table=table,
        together=tuple(together),
        blocks=np.unique(blocks, return_inverse=True)[1],
        sizes=np.array([1.0 * all(knob.name != tie.follower for tie in problem.ties) for knob in knobs]),
        costs=np.array([float(knob.cost) for knob in knobs]),
        widths=np.ones(len(knobs)),
        anchors=np.zeros((0, len(knobs))),
    )


def _couplings(encoding: Encoding, axes: list[Axis], rules: Rules) -> tuple[Coupling, ...]:
    problem, names = encoding.problem, list(rules.names)
    bound = [name for mixture in problem.mixtures for name in mixture.knobs]
    bound += () if problem.candidates is None else problem.candidates.names
    return tuple(couplings_of(problem.ties, encoding.knobs, axes, np.isin(names, bound)))


def _check_sizes(space: Space) -> None:
    """Raise if some knobs must be set together, but are more than one experiment may set."""
    for block in np.flatnonzero(space.block_sizes > space.most):
        names = [knob.name for knob, at in zip(space.knobs, space.blocks, strict=True) if at == block]
        rules = [
            f'"{rule.text}"' for members, rule in space.rules.constraints if space.blocks[members[0]] == block
        ]
        rules += ["the candidates"] * bool(space.tabled[space.blocks == block].any())
        raise InputError(
            f"To keep to {' and '.join(rules) or 'their mixtures'}, {', '.join(names)} must be set together, "
            "since a knob that is left alone may take any value. Raise max_set_size to "
            f"{space.block_sizes[block]:g}."
        )


def _explored(space: Space, known: NDArray | None = None) -> Space | None:
    """Return the space with all its points listed, or else with some allowed ones as anchors.

    A space that is too large to list is searched from many random starts, and from the `known` points. The
    result is None if the space, or one of its `_parts`, has no allowed point.
    """
    if space.table is not None and not len(space.table):
        return None
    every, ruled = every_point(space), bool(space.rules or space.couplings or space.table is not None)
    if every is not None:
        possible = all((~np.isnan(every[:, part])).any() for part in _parts(space)) and len(every)
        return replace(space, every=every, anchors=every if ruled else every[:0]) if possible else None
    if not ruled:
        return space
    generator = np.random.default_rng(0)
    found = [_find(space, part, known, generator) for part in (*_parts(space), None)]
    anchors = np.concatenate(found)
    if not (all(map(len, found[:-1])) and len(anchors)):
        return None
    spans = np.fmax.reduce(anchors) - np.fmin.reduce(anchors)
    narrow = space.continuous & (spans > 0) & (spans < _NARROW) & (len(anchors) >= _ENOUGH)
    return replace(space, anchors=anchors, widths=np.where(narrow, spans, 1.0))


def _parts(space: Space) -> Iterator[NDArray]:
    """Yield a mask for each optional block that rules govern. It must be possible to set each one alone."""
    governed = [members[0] for members in space.together] + np.flatnonzero(space.tabled).tolist()
    for block in np.unique(space.blocks[governed]) if space.optional.all() else ():
        yield space.blocks == block


def _find(
    space: Space, part: NDArray | None, known: NDArray | None, generator: np.random.Generator
) -> NDArray:
    """Search for allowed points that set just the knobs of `part`, or any knobs if that is None."""
    found = np.zeros((0, len(space.knobs)))
    for count in _ATTEMPTS:
        starts = (random_subsets if part is None else random_values)(space, count, generator)
        starts = starts if known is None else np.concatenate([known, starts])
        points = snap(space, starts if part is None else np.where(part, starts, np.nan), _ROUNDS)
        found = np.concatenate([found, points[space.allows(points)]])
        if len(found) >= _ENOUGH:
            break
    found = distinct(found)
    for _ in range(_WALKS if len(found) and space.rules.constraints and space.continuous.any() else 0):
        if len(found) >= _ATTEMPTS[0] // 2:
            break
        # Snapped points can all end in the same corners. Random steps of every size find the room between.
        starts = found[generator.integers(0, len(found), 4 * _ATTEMPTS[0])]
        steps = generator.standard_normal(starts.shape) * 10 ** generator.uniform(-8, -1, (len(starts), 1))
        found = distinct(np.concatenate([found, allowed_near(space, starts + steps * space.continuous)]))
    return found[: 4 * _ATTEMPTS[0]]


def _conflict(problem: Problem, possible: Callable[[Problem], bool]) -> list[str]:
    """Name a minimal set of an impossible problem's rules that cannot hold together.

    Rules are dropped for as long as the rest stay impossible, many at a time and then one by one.
    """
    rules = list(_removals(problem))
    size = len(rules)
    while size > 1:
        size, needed = (size + 1) // 2, []
        for start in range(0, len(rules), size):
            without = problem
            for _, remove in rules[start : start + size]:
                without = remove(without)
            if possible(without):
                needed += rules[start : start + size]
            else:
                problem = without
        rules = needed
    return [name for name, _ in rules]


def _removals(problem: Problem) -> Iterator[tuple[str, Removal]]:
    """Yield each rule's name, and a function that removes it from a problem."""

    def dropping(key: str, rule: object) -> Removal:
        def remove(p: Problem) -> Problem:
            changes: dict[str, Any] = {key: tuple(x for x in getattr(p, key) if x != rule)}
            return replace(p, **changes)

        return remove

    def unstepping(name: str) -> Removal:
        return lambda p: replace(
            p, knobs=tuple(replace(k, step=None) if k.name == name else k for k in p.knobs)
        )

    for knob in problem.knobs:
        if knob.step:
            yield f"the step of {knob.step:g} for {knob.name}", unstepping(knob.name)
    for combination in dict.fromkeys(problem.exclude):
        cells = ", ".join(f"{name} = {value}" for name, value in sorted(combination.items()))
        yield f"the exclusion of {cells}", dropping("exclude", combination)
    for tie in problem.ties:
        yield f"{tie.follower} being a copy of {tie.leader} in the log", dropping("ties", tie)
    for mixture in problem.mixtures:
        yield f"the mixture {' + '.join(mixture.knobs)} = {mixture.total:g}", dropping("mixtures", mixture)
    if problem.candidates is not None:
        yield "t" + problem.candidates.title[1:], lambda p: replace(p, candidates=None)
    for text in dict.fromkeys(problem.constraints):
        yield f'the constraint "{text}"', dropping("constraints", text)


def breaches(space: Space, settings: Sequence[Setting]) -> Iterator[tuple[NDArray, str]]:
    """Yield, for each broken rule, the indices of the settings that break it and the rule in words."""
    numbers = space.encoding.encoded(settings)
    for broken, rule in (*_of_knobs(space, numbers), *_between_knobs(space, numbers)):
        if broken.any():
            yield np.flatnonzero(broken), rule


def _of_knobs(space: Space, numbers: NDArray) -> Iterator[tuple[NDArray, str]]:
    """Yield each knob's own rule in words, after a mask of the settings that break it."""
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
    """Yield the same for each rule that involves several knobs."""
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
    for coupling in space.couplings:
        yield (
            ~coupling.holds(numbers),
            f"{named([coupling.driver, coupling.driven])} move in step, as in every row",
        )
    for members in space.together:
        yield is_set[:, members].any(1) & ~is_set[:, members].all(1), f"{named(members)} are set together"
    yield is_set @ space.sizes > space.most, f"at most {space.most} of the knobs are set at once"
    if space.table is not None:
        listed, _ = space.table.nearest(space.encoding.positions(numbers))
        yield ~listed & is_set[:, space.table.members].any(1), "only the allowed candidates are tried"
