"""Repeats of a reference setting, which measure the noise and show whether the batches differ."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pvector

from core.acquisition.measured import measured_rows, row_points, tried_of
from core.acquisition.optimize import evaluate, only_failed
from core.acquisition.utility import Margins, utility_of
from core.advice.forecast import assess
from core.advice.reasons import joined
from core.belief.posterior import Belief
from core.campaign.advice import Answer, Option
from core.campaign.ask import MOST_BATCH
from core.errors import InputError
from core.space.layout import near
from core.space.search_space import Space, holding
from core.space.snapping import setting_of, snap

Ask = Callable[[int, float | None], Answer]  # from a batch's size and budget


def with_replicates(belief: Belief, ask: Ask, batch: int, count: int, budget: float | None) -> Answer:
    """Return the batch that `ask` gives, followed by `count` repeats of the reference.

    The reference is an earlier run, or else the first of the batch. Its repeats are paid for first.
    """
    space, total = belief.space, math.inf if budget is None else budget
    if not total * (1 + 1e-9) >= (count + 1) * space.cheapest:
        raise InputError(
            f"The budget is {total:g}, but one experiment and its {count} replicates cost at least "
            f"{(count + 1) * space.cheapest:g}. Raise it, or ask for fewer replicates."
        )
    space = space.within(max(total / (count + 1), space.cheapest))
    earlier = _earlier_run(belief, space)
    reserved = count * (earlier.cost if earlier else min(space.budget, _dearest(space)))
    answer = ask(batch, None if budget is None else total - reserved)
    price = (total - sum(option.cost for option in answer.options)) / count
    if (held := _sharing(space, answer.options)) is not space:
        earlier = None if held is None else _earlier_run(belief, replace(held, budget=price))
    reference = earlier or _first_affordable(answer.options, price)
    repeats = [replace(reference, replicate=True, improvement=math.nan)] * count
    paid = [f"The replicates take {reserved:g} of the budget of {total:g}."] * (len(answer.options) < batch)
    return Answer(answer.options.extend(repeats), pvector([*paid, *answer.warnings]))


def _dearest(space: Space) -> float:
    """Return a bound on the cost of one experiment."""
    return float(np.sort(space.costs)[::-1][: space.most + (space.sizes == 0).sum()].sum())


def _sharing(space: Space, batch: Sequence[Option]) -> Space | None:
    """Hold each hard-to-change knob to the batch's values, if those are as many as it may have."""
    settings = [option.setting for option in batch]
    values = [np.unique(column[~np.isnan(column)]).tolist() for column in space.encoding.encoded(settings).T]
    full = {at: values[at] for at, knob in enumerate(space.knobs) if len(values[at]) == knob.per_batch}
    return holding(space, full, space.encoding.points(settings)) if full else space


def _earlier_run(belief: Belief, space: Space) -> Option | None:
    """Choose the measured or pending experiment to repeat, moved into `space` in its hard-to-change knobs.

    It should keep the limits. Then the one that has been run most often comes first, so that a reference
    stays the reference; then one that needs no move; and then the best.
    """
    rows, same = measured_rows(belief)[-MOST_BATCH:], belief.data.priors.decision.same_run
    runs = np.vstack([row_points(belief, rows), tried_of(belief).planned])
    if not len(kept := np.flatnonzero(space.fits(runs))):
        return None
    runs, hard = runs[kept], np.array([bool(knob.per_batch) for knob in space.knobs])
    counts = np.sum([near(space, runs, run[None], same, np.ones_like(hard)) for run in runs], 0)
    points = snap(space, runs)
    moved = np.abs(points - runs) > same
    usable = space.allows(points) & ~moved[:, ~hard].any(1) & ~only_failed(belief, points)
    if not usable.any():
        return None
    (scores, breaks), pending = _appraised(belief, points), kept >= len(rows)
    at = np.lexsort([-scores, pending, moved.any(1), -counts, breaks, ~usable])[0]
    origin = "a pending run"
    if not pending[at]:
        origin = f"{belief.history.row_word} {belief.history.row_number(rows[kept[at]])}"
    why = "the setting that has been run most often" if counts[at] > 1 else "a promising setting"
    changed = joined(knob.name for knob, differs in zip(space.knobs, moved[at], strict=True) if differs)
    reason = f"It repeats {origin}, {why}{f', but with the {changed} of this batch' * bool(changed)}."
    return replace(assess(belief, [setting_of(space, points[at])])[0], reason=reason)


def _appraised(belief: Belief, points: NDArray) -> tuple[NDArray, NDArray]:
    """Return each point's score, and whether it may break a limit."""
    if not len(measured_rows(belief)):
        return np.zeros(len(points)), np.zeros(len(points))
    scored = evaluate(utility_of(belief, belief.space), points)
    return scored.score(0), ~Margins(scored.slack, scored.slack_sd).kept


def _first_affordable(batch: Sequence[Option], price: float) -> Option:
    for number, option in enumerate(batch, 1):
        if option.cost <= price * (1 + 1e-9):
            return replace(option, reason=f"It repeats #{number}, since no earlier run can be the reference.")
    raise InputError(f"The budget leaves {price:g} for each replicate, which is too little. Raise it.")
