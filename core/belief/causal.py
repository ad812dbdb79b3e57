"""From graphs drawn from the posterior to worlds, fitting only the mechanisms that can matter."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from core.belief import graphs
from core.belief.axes import axis_of
from core.belief.data import Data
from core.belief.mechanisms import fit_mechanism
from core.belief.structure import Structure
from core.belief.worlds import Node, Worlds, assemble

# Reported edges assume, far more firmly than planning does, that no hidden cause is at work: an
# experiment is a cheap way to check a doubt, but a probability capped by it would tell the reader little.
_REPORTED_CONFOUNDING = 0.005


def draw_worlds(
    data: Data,
    structure: Structure,
    reach: Mapping[int, tuple[float, ...]],
    outputs: Sequence[int],
    generator: np.random.Generator,
) -> tuple[Worlds, NDArray]:
    """Two worlds for each graph, and the edge probabilities less what experiments showed to be confounding.

    `reach` has each knob's standardised bounds.
    """
    drawn, each = structure.graphs, np.arange(len(data.names))
    knobs, wanted = np.isin(each, list(reach)), np.isin(each, outputs)
    moved = (drawn & graphs.ancestors(drawn.swapaxes(1, 2), knobs)[..., None]).any(1) | wanted
    links = drawn & moved[:, None]
    needed = graphs.ancestors(links, wanted)
    links &= needed[:, None]

    sharing = defaultdict(list)
    for draw, variable in zip(*np.nonzero(needed), strict=True):
        parents = tuple(np.flatnonzero(links[draw, :, variable]).tolist())
        form = structure.forms[draw, variable] if parents else None
        sharing[int(variable), parents, form].append(draw)
    axes = {v: axis_of(data, v, reach.get(v, ())) for v in np.flatnonzero(needed.any(0)).tolist()}
    settable = knobs | data.was_set.any(0)
    nodes, spurious = [], np.zeros(structure.edges.shape)
    for (variable, parents, form), draws in sharing.items():
        mechanism = None
        if form is not None:
            mechanism = fit_mechanism(data, axes, variable, parents, form, settable, len(draws), generator)
            for parent, doubt in mechanism.doubts.items():
                spurious[parent, variable] += len(draws) * expit(logit(_REPORTED_CONFOUNDING) + doubt)
        nodes.append(Node(variable, mechanism, (2 * np.array(draws)[:, None] + [0, 1]).ravel()))

    depths = np.zeros(needed.shape, int)
    while not np.array_equal(depths, deeper := np.where(links, depths[..., None] + 1, 0).max(1)):
        depths = deeper
    counts = np.array([data.weight[rows].sum() for rows in data.resting])
    worlds = assemble(nodes, np.repeat(depths, 2, 0), axes, counts, outputs, generator)
    return worlds, structure.edges * (1 - spurious / np.maximum(links.sum(0), 1))
