"""Cross-validating a campaign's model: from its rows to the scores of each variable that it forecasts."""

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pmap

from core.belief.posterior import Belief
from core.campaign.cross_validation.confounders import confounders
from core.campaign.cross_validation.folds import (
    Fold,
    fold_count,
    forward_folds,
    replicate_groups,
    shuffled_folds,
    thinned,
)
from core.campaign.cross_validation.records import CrossValidation, Scores
from core.campaign.cross_validation.refitting import Forecasts, forecast_fold
from core.campaign.cross_validation.scoring import score
from core.errors import RunError
from core.problem import Problem


def cross_validate(problem: Problem, whole: Belief, seed: int) -> CrossValidation:
    """`problem` is as it was stated, and `whole` the belief on all the rows.

    That belief decides how the rows are split, which cells are slips and which columns are confounders. No
    forecast uses its fit.
    """
    history, priors, outputs = whole.history, whole.data.priors.validation, list(whole.outputs)
    results = ~np.isnan(history.values[:, outputs]) & ~history.was_set[:, outputs]
    with_target, observed = np.flatnonzero(results[:, 0]), ~np.asarray(history.was_set.any(1))
    groups, together = replicate_groups(problem, history, with_target, priors.fewest_groups)
    if len(np.unique(groups[with_target])) < priors.fewest_groups:
        return CrossValidation(pmap(dict.fromkeys(problem.outputs, Scores())), 0)

    folds = _folds(whole, with_target, groups, seed)
    sure, possible = (
        confounders(whole, least) & observed[with_target].any()
        for least in (priors.confounder_probability, 1 - priors.confounder_probability)
    )
    parts = [forecast_fold(problem, whole, fold, groups, sure, seed + 1 + k) for k, fold in enumerate(folds)]
    forecasts = Forecasts(*map(np.hstack, zip(*parts, strict=True)))
    held, scores = np.concatenate([fold.held_out for fold in folds]), {}
    for at, name in enumerate(problem.outputs):
        # A fold that has seen no value of a variable does not even know its units.
        known = np.concatenate([results[f.held_out, at] & results[f.training, at].any() for f in folds])
        own = Forecasts(*(part[at, known] for part in forecasts))
        if not np.isfinite(own).all():
            raise RunError("The belief gave a prediction that is not finite. Check the log for wild values.")
        scores[name] = score(whole, outputs[at], held[known], own, groups, sure)
    return CrossValidation(
        pmap(scores),
        len(folds),
        in_time_order=whole.surrogate.diagnostics.serial,
        replicates_together=together,
        confounders=tuple(np.array(whole.names)[sure].tolist()),
        possible_confounders=tuple(np.array(whole.names)[possible & ~sure].tolist()),
    )


def _folds(whole: Belief, rows: NDArray, groups: NDArray, seed: int) -> list[Fold]:
    priors, ordered = whole.data.priors.validation, whole.surrogate.diagnostics.serial
    count = fold_count(len(rows), priors)
    if ordered:
        folds = forward_folds(groups, rows, whole.history.run_times(), count, priors)
    else:
        folds = shuffled_folds(groups, rows, count, np.random.default_rng([seed, len(rows)]))
    if sum(len(fold.held_out) for fold in folds) <= priors.most_forecasts:
        return folds
    experimental = np.asarray(whole.history.was_set.any(1))
    return [thinned(fold, priors.most_forecasts // len(folds), ordered, experimental) for fold in folds]
