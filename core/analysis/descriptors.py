"""The descriptors that matter: those that clearly go with what a knob's labels do to the target."""

import numpy as np
from pyrsistent import PMap, pmap

from core.acquisition.measured import measured_rows
from core.analysis.effects import backgrounds, held_at, moved
from core.analysis.records import DescriptorEffect
from core.arrays import subsample
from core.belief.descriptors import values_of
from core.belief.posterior import Belief
from core.campaign.advice import Estimate

_MOST_LABELS, _BACKGROUNDS = 64, 4


def telling_descriptors(
    belief: Belief, generator: np.random.Generator
) -> PMap[str, tuple[DescriptorEffect, ...]]:
    """Correlate each telling descriptor with the average effects of the labels that were tried.

    A descriptor whose best value lies in its middle can matter and have a correlation near 0.
    """
    space = belief.space
    found: dict[str, tuple[DescriptorEffect, ...]] = {}
    for table in belief.problem.descriptors:
        if table.name not in belief.problem.knob_names:
            continue
        column = belief.names.index(table.name)
        if not (described := belief.data.described.get(column)) or not described.telling:
            found[table.name] = ()
            continue
        knob, tried = (
            int(space.encoding.places([table.name])[0]),
            belief.data.z[measured_rows(belief), column],
        )
        labels = subsample(
            np.unique(tried) if len(np.unique(tried)) > 2 else np.arange(belief.data.levels[column]),
            _MOST_LABELS,
        )
        held = held_at(space, backgrounds(space, _BACKGROUNDS, generator), (knob,))
        draws = belief.surrogate.draws(moved(space, held, knob, 1.0 * labels), generator)[0]
        effects = draws.reshape(len(held), len(labels), -1).mean(0)
        values, named = values_of(table, belief.history.levels[table.name])[labels.astype(int)], []
        for at in described.telling:
            known = ~np.isnan(values[:, at])
            own, rest = (part - part.mean(0) for part in (values[known, at], effects[known]))
            correlations = own @ rest / np.maximum(np.linalg.norm(own) * np.linalg.norm(rest, axis=0), 1e-300)
            low, high = np.quantile(correlations, [0.05, 0.95]).tolist()
            named.append(
                DescriptorEffect(table.columns[at], Estimate(float(correlations.mean()), (low, high)))
            )
        found[table.name] = tuple(named)
    return pmap(found)
