"""The checks of `cbo validate-model`, which judge a model of the user's log by cross-validation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from core.analysis.forecast_scores import CrossValidation, Scores
from core.messages import Message
from core.priors import PRIORS
from core.problem import Problem
from validation.verdicts import Check, Report

_RULES = PRIORS.validation


@dataclass(frozen=True, kw_only=True)
class ModelValidation(Report):
    """The checks of every objective, and the held-out forecasts behind them.

    `scores`, `r2` and `coverage` are those of the target.
    """

    target: str
    cross_validation: CrossValidation

    @property
    def scores(self) -> Scores:
        """The cross-validated scores of the target."""
        return self.cross_validation.scores[self.target]

    @property
    def r2(self) -> float:
        return self.scores.r2

    @property
    def coverage(self) -> float:
        return self.scores.coverage

    @property
    def verdict(self) -> str:
        """How far to trust the model, in a sentence."""
        if failed := [check for check in self.checks if not check.passed]:
            return f"Do not rely on the model yet. {failed[0].detail}"
        return (
            f"On rows that it had not seen, the model explains {min(self.r2, 0.99):.0%} "
            f"{'or more ' * (self.r2 > 0.995)}of the variation in {self.target}, and its 90% intervals hold "
            f"{self.coverage:.0%} of them."
        )


def judge_model(problem: Problem, found: CrossValidation) -> ModelValidation:
    """Check the forecasts of every objective.

    A variable that only has a limit gets a warning and not a check, since it may be one that no knob moves.
    """
    checks = [check for goal in problem.goals for check in _checks(goal.name, found)]
    return ModelValidation(
        tuple(checks), tuple(_cautions(problem, found)), target=problem.target, cross_validation=found
    )


def _checks(name: str, found: CrossValidation) -> Iterator[Check]:
    scores = found.scores[name]
    yield _skill(name, scores)
    if not scores.rows:
        return
    if others := _covariates(found):
        helps = _knobs_help(scores)
        detail = (
            f"The knobs {'add' if helps else 'are not shown to add anything'} to what is known of {name} "
            f"from {others}; a t statistic of {_RULES.knob_score:g} passes."
        )
        yield Check(f"{name}: the knobs matter", helps, scores.knob_score, None, detail)
    yield _coverage(name, scores)
    if _experiments_among_observations(scores) >= _RULES.fewest_experiments:
        yield _coverage(name, scores, of_experiments=True)


def _skill(name: str, scores: Scores) -> Check:
    title, real = f"{name}: better than the mean", scores.r2_interval[0] > 0
    passed = real and scores.r2 >= _RULES.useful_r2
    if not scores.rows:
        detail = f"Too few rows have {name} to test its forecasts; that takes {_RULES.fewest_groups} or more."
    elif math.isnan(scores.r2):
        detail = f"{name} does not vary in the held-out rows, so there is nothing to forecast."
    elif passed:
        detail = f"Forecasts of {name} beat its mean: the interval of R² lies above 0."
    elif real:
        detail = (
            f"Forecasts of {name} beat its mean by too little to be of use: R² is below {_RULES.useful_r2:g}."
        )
    elif scores.r2 > 0:
        detail = f"Forecasts of {name} beat its mean by no more than chance could in so few rows."
    else:
        detail = f"Forecasts of {name} are no better than its mean."
    return Check(title, passed, scores.r2, None if math.isnan(scores.r2) else scores.r2_interval, detail)


def _coverage(name: str, scores: Scores, of_experiments: bool = False) -> Check:
    counted = [row for row in scores.rows if not (row.discounted or (of_experiments and row.observed))]
    share, interval, where, noun = scores.coverage, scores.coverage_interval, "", "rows"
    if of_experiments:
        share, interval = scores.experiment_coverage, scores.experiment_coverage_interval
        where, noun = " in experiments", "experiments"
    passed = interval[1] >= _RULES.least_coverage and share >= _RULES.useful_coverage
    verb = "hold" if passed else "are too narrow: they hold only"
    held = f"{sum(row.covered for row in counted)} of {len(counted)} {noun}"
    detail = f"The 90% intervals for one run of {name} {verb} {held}."
    return Check(f"{name}: intervals wide enough{where}", passed, share, interval, detail)


def _experiments_among_observations(scores: Scores) -> int:
    """The number of held-out experiments, or 0 if there are no observations beside them.

    Such experiments get a coverage check of their own, since many observations would swamp them.
    """
    kinds = [row.observed for row in scores.rows if not row.discounted]
    return kinds.count(False) if any(kinds) else 0


def _covariates(found: CrossValidation) -> str:
    """In words, what the held-out forecasts conditioned on besides the knobs and the context."""
    return " and ".join([*["the earlier runs"] * found.in_time_order, *found.confounders])


def _knobs_help(scores: Scores) -> bool:
    return scores.knob_score >= _RULES.knob_score


def _cautions(problem: Problem, found: CrossValidation) -> Iterator[str]:
    target = found.scores[problem.target]
    if not found.replicates_together:
        yield (
            "There are too few distinct settings to forecast one from the others, so replicates were split. "
            "This tests forecasts for the settings in the log, and not for new ones."
        )
    few = 0 < _experiments_among_observations(target) < _RULES.fewest_experiments
    if few and not (check := _coverage(problem.target, target, of_experiments=True)).passed:
        yield f"{check.detail} Those are too few to fail the model, but expect surprises from new settings."
    if observed := sum(row.observed for row in target.rows):
        count = "All" if observed == len(target.rows) else f"{observed:,} of"
        yield (
            f"{count} the held-out rows are observations, which were forecast from the values that their "
            "knobs were seen to have. A hidden cause, or a knob that only follows the target, could make "
            "those forecasts right and yet those for an experiment wrong."
        )
        if (names := found.possible_confounders) and not all(
            c.passed for c in _checks(problem.target, found)
        ):
            yield Message(
                f"{', '.join(names)} may drive both a knob and {problem.target}, which would spoil the "
                "forecasts of observations even if the model is right.",
                "List any that is known before a run under `context`.",
            )
    if problem.context and _skill(problem.target, target).passed and not _knobs_help(target):
        yield (
            f"The knobs are not shown to add anything to what the context ({', '.join(problem.context)}) "
            f"tells of {problem.target}, so this is no support for any one setting."
        )
    for name in problem.outputs[len(problem.goals) :] if found.folds else ():
        scores = found.scores[name]
        checks = [_skill(name, scores), *([_coverage(name, scores)] if scores.rows else [])]
        yield from (f"{check.detail} Its limit rests on them." for check in checks if not check.passed)
