"""The chains of direct causes by which a knob reaches an output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from core.belief.posterior import Belief
from core.explanation.records import Pathway

_MOST_SHOWN = 3
_MOST_FOLLOWED = 2000


def pathways(edges: NDArray, names: Sequence[str], cause: int, effect: int, least: float) -> list[Pathway]:
    """The surest of those whose probability is `least` or more, given `[cause, effect]` probabilities.

    A chain is missing no more often than its links are, taken together, however those depend on each other.
    """
    found = [
        Pathway(tuple(names[at] for at in chain[1:-1]), chance)
        for chain, chance in _chains(edges, cause, effect, least)
    ]
    return sorted(found, key=lambda path: (-round(path.probability, 2), len(path.through)))[:_MOST_SHOWN]


def vetted(belief: Belief, paths: Sequence[Pathway], output: str) -> tuple[Pathway, ...]:
    """Those that may be named.

    Among designed runs, a column that none has set may predict the output without causing it. A path through
    one is only apparent, and one through another objective or a limited variable is not even that.
    """
    problem, sure = belief.problem, belief.data.priors.explanation.sure_path
    tested = {belief.names[at] for at in np.flatnonzero(belief.data.was_set.any(0))}
    kept = []
    for path in paths:
        links = pairwise((*path.through, output))
        untested = {link[0] for link in links if link[0] not in tested and link not in problem.required}
        if path.probability >= sure and untested.isdisjoint(problem.outputs):
            kept.append(replace(path, apparent=bool(untested) and problem.designed))
    return tuple(kept)


def _chains(edges: NDArray, cause: int, effect: int, least: float) -> Iterator[tuple[tuple[int, ...], float]]:
    """The shortest first. A dense graph has too many to follow them all."""
    open_ends: list[tuple[tuple[int, ...], float]] = [((cause,), 1.0)]
    while open_ends:
        longer = [
            ((*chain, at), chance + float(edges[chain[-1], at]) - 1)
            for chain, chance in open_ends
            for at in np.flatnonzero(edges[chain[-1]] >= least + 1 - chance).tolist()
            if at not in chain
        ]
        yield from (each for each in longer if each[0][-1] == effect)
        open_ends = sorted((each for each in longer if each[0][-1] != effect), key=lambda each: -each[1])
        del open_ends[_MOST_FOLLOWED:]
