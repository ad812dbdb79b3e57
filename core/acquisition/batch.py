"""Fill a batch from a shortlist, one experiment at a time, by the policy's scores.

After each choice the posterior is narrowed as if that experiment had come out as expected (the "kriging
believer" heuristic), and the later choices keep their distance from it.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.acquisition.checks import makes_checks, worth_a_look
from core.acquisition.measured import Tried, rows_in_context
from core.acquisition.objective import FrontGain, merits_of, most_useful, standardised_goals
from core.acquisition.optimize import Scored, evaluate
from core.acquisition.shortlist import Shortlist, reach_of
from core.acquisition.utility import Margins, Utility, limits_of, measured_range, reference_point
from core.belief.posterior import Belief
from core.errors import RunError
from core.policy.aims import AIMS
from core.policy.features import Pool, Progress, State, Variables, state_of
from core.policy.policies import RULES, Policy
from core.priors import DecisionPriors
from core.space.encoding import distinct
from core.space.layout import ALIKE, near
from core.space.sampling import random_values
from core.space.search_space import Space
from core.space.snapping import allowed_near

_VARIATIONS = 96  # settings that are tried a spacing or two away from the search's best points
_MOST_SPACED = 12  # well-spaced points that are added to a shortlist, for each spacing

_RECHOSEN = 6  # centres of the front's sections that are chosen again, given the others
_UPPER_QUANTILE = 0.95  # of a candidate's draws, to compare with its mean + sd


class Request(NamedTuple):
    """What the caller asks for: `batch` experiments, chosen by `policy` with an aim from `AIMS`."""

    policy: Policy
    batch: int
    aim: float
    trials_left: int | None


@dataclass(frozen=True, eq=False)
class PoolDraws:
    """Joint posterior draws for a pool of settings, which narrow as each experiment of a batch is planned."""

    utility: Utility
    points: NDArray
    draws: NDArray  # [objectives, points, draws]: of the gain if there is one objective, else of the outputs
    margins: Margins
    excess: NDArray  # [points, draws] how far the limits are broken, their safety margins included

    @cached_property
    def gains(self) -> NDArray:
        """The draws `[points, draws]` of the gain that a policy sees.

        A setting that may break a limit is penalised until it ranks below those that keep the limits.
        """
        utility, kept = self.utility, self.margins.kept
        gains = utility.objective(self.draws) if isinstance(utility.objective, FrontGain) else self.draws[0]
        gains = utility.net(gains, self.points, utility.objective.failure)
        if kept.all():
            return gains
        ceiling = np.minimum(gains, 0.05 * np.tanh(gains)) + gains[kept].mean(1).min(initial=0)
        penalty = utility.belief.data.priors.decision.limit_penalty
        return np.where(kept[:, None], gains, ceiling - penalty * (1 + self.excess))

    def after(self, at: int) -> "PoolDraws":
        """Return the draws as if point `at` had been measured, and had come out as expected.

        With several objectives it joins each draw's front instead, at that draw's outcome. Were it taken at
        its mean, one uncertain end of the front would seem as promising after five runs as after one.
        """
        utility, objective, draws = self.utility, self.utility.objective, self.draws
        noise = utility.belief.surrogate.noise
        if isinstance(objective, FrontGain) and self.margins.kept[at]:
            utility = replace(utility, objective=objective.joined_by(draws[:, [at]]))
        else:
            draws = np.array([as_if_measured(row, at, noise) for row in draws])
        excess = self.excess if self.margins.kept.all() else as_if_measured(self.excess, at, noise)
        return replace(self, utility=utility, draws=draws, excess=excess)

    def head(self, count: int) -> "PoolDraws":
        """Keep only the first `count` points."""
        margins = Margins(*(field[:count] for field in self.margins))
        return PoolDraws(
            self.utility, self.points[:count], self.draws[:, :count], margins, self.excess[:count]
        )


def draw_pool(utility: Utility, pool: NDArray, planned: NDArray, generator: np.random.Generator) -> PoolDraws:
    """Draw jointly for the `pool`, as if the `planned` points had already come out as expected."""
    points, limits, belief = np.vstack([pool, planned]), utility.limits, utility.belief
    draws = belief.surrogate.draws(points, generator)
    margins = limits.margins(draws)
    excess = np.maximum(limits.excess(draws) + (limits.z_scores * margins.sd).T[..., None], 0).sum(0)
    # With one objective the gain is conditioned as a whole, since its baseline is correlated with the target.
    draws = (
        draws[: len(belief.problem.goals)] if belief.problem.objectives else utility.objective(draws)[None]
    )
    pool_draws = PoolDraws(utility, points, draws, margins, excess)
    for at in range(len(pool), len(points)):
        pool_draws = pool_draws.after(at)
    return pool_draws.head(len(pool))


def as_if_measured(draws: NDArray, at: int, noise: float) -> NDArray:
    """Narrow `draws` `[points, draws]` as a noisy measurement at point `at` would, and keep their means.

    This is the ensemble square-root filter of Whitaker and Hamill (2002).
    """
    centred = draws - draws.mean(1, keepdims=True)
    total = centred[at].var() + noise**2
    response = centred @ centred[at] / draws.shape[1] / (total + noise * np.sqrt(total))
    return draws - np.outer(response, centred[at])


class Decision(NamedTuple):
    """How one experiment of a batch was chosen. Training learns from these records."""

    pool: NDArray  # [candidates, knobs]
    pool_draws: PoolDraws  # conditioned on the experiments before this one in the batch
    state: State  # what the policy saw
    free: NDArray  # [candidates] true for those that it was allowed to take
    choice: int  # the index in `pool` of the one that it took

    @property
    def point(self) -> NDArray:
        return self.pool[self.choice]


def choose(
    belief: Belief,
    space: Space,
    shortlist: Shortlist,
    pool_draws: PoolDraws,
    tried: Tried,
    request: Request,
    generator: np.random.Generator,
) -> list[Decision]:
    """Let the policy choose the experiments of a batch in turn. They are fewer if the budget runs out."""
    (pool, fresh, repeats), priors = shortlist, belief.data.priors.decision
    costs, every = space.cost(pool), np.ones(len(space.knobs), bool)
    matter, radius = _knobs_that_matter(belief), priors.same_experiment
    # Once only repeats are left, a setting that failed competes with the others by its chance of success.
    crowded = near(space, pool, tried.failed, radius, every) & ~repeats
    crowded |= near(space, pool, tried.planned, radius, matter)
    twins = near(space, pool, tried.planned, ALIKE, every)
    reruns = repeats
    if space.continuous.any() and (request.batch > 1 or belief.history.failed):
        # Where runs fail, a setting that worked looks safer than its neighbours, but a repeat shows nothing.
        reruns = near(space, pool, tried.run, priors.same_run, every)
    spaced = _spacings(belief) if space.table is None and request.policy is not RULES["random"] else []
    if request.aim == AIMS["exploit"]:  # Every trial counts, so the batch strays less from the peak.
        spaced = [spacing for spacing in spaced if spacing[0] < priors.batch_spacing]
    several = belief.problem.objectives and request.batch > 1 and request.policy is not RULES["random"]
    sections = _sections(belief, pool_draws, ~repeats, request.batch) if several else np.zeros(len(pool), int)
    close, sds = np.zeros((len(spaced), len(pool)), bool), pool_draws.gains.std(1)
    unskewed = ~_left_skewed(pool_draws.gains, priors) | (request.policy is RULES["random"])
    checks = makes_checks(belief, request.policy, request.aim)
    left, taken, decisions = space.budget * (1 + 1e-9), np.zeros(len(pool), bool), []
    picks: list[int] = []
    while len(picks) < request.batch and (free := ~taken & (costs <= left)).any():
        # Apply each preference in turn, unless it would leave no candidate: save enough for the rest of the
        # batch, avoid repeats, keep the limits, keep a random choice random, keep a distance, and avoid a
        # long tail of bad outcomes.
        spare = space.spendable(left, request.batch - len(picks) - 1)
        for preference in (
            costs <= spare,
            ~repeats,
            ~twins,
            pool_draws.margins.kept,
            fresh | (request.policy is not RULES["random"]),
            ~crowded,
            ~reruns,
            unskewed,
        ):
            free = free & preference if (free & preference).any() else free
        visits = (sections[:, None] == sections[picks]).sum(1)
        free = free & (visits == visits[free].min())
        if close.any():
            free = _kept_apart(free, close, pool_draws.gains, sds, belief)
        remaining = (request.trials_left or priors.usual_trials_left + len(picks)) - len(picks)
        if checks and (worth := free & worth_a_look(belief, pool, pool_draws.gains, remaining)).any():
            free = worth
        planned = np.vstack([tried.planned, pool[picks]])
        state = _state_for(
            belief,
            pool,
            fresh,
            pool_draws.gains,
            planned,
            remaining,
            request.aim,
            still_to_plan=request.batch - len(picks) - 1,
            budget=space.budget,
        )
        scores = np.asarray(request.policy(state), float)
        if not np.isfinite(scores).all():
            raise RunError("The policy gave a score that is not finite; its weights may be damaged.")
        choice = int(generator.choice(np.flatnonzero(free & (scores == scores[free].max()))))
        picks.append(choice)
        decisions.append(Decision(pool, pool_draws, state, free, choice))
        taken[choice], left = True, left - costs[choice]
        crowded |= near(space, pool, pool[[choice]], radius, matter)
        twins |= near(space, pool, pool[[choice]], ALIKE, every)
        for row, (spacing, knobs) in zip(close, spaced, strict=True):
            row |= near(space, pool, pool[[choice]], spacing, knobs)
        pool_draws = pool_draws.after(choice)
    return decisions


def _sections(belief: Belief, pool_draws: PoolDraws, untried: NDArray, count: int) -> NDArray:
    """Divide the expected front into at most `count` sections, and return the one that each candidate is in.

    Their centres are the candidates that together span most hypervolume. A batch takes from each in turn,
    since gains alone would send all of it to the most uncertain end, where runs rival one another little.
    """
    merits, (worst, best) = merits_of(belief, pool_draws.draws).mean(2).T, measured_range(belief)
    eligible = merits[untried & pool_draws.margins.kept & (belief.success(pool_draws.points) > 0.5)]
    reference = reference_point(belief)
    if not (centres := most_useful(eligible, reference, np.zeros(0, int), count)):
        return np.zeros(len(merits), int)
    for _ in range(min(len(centres), _RECHOSEN)):  # The first greedy choices knew nothing of the later ones.
        centres = most_useful(eligible, reference, np.array(centres[1:], int), len(centres)) or centres
    # The variance over the objectives is the distance along the front, however far behind it a candidate is.
    return ((merits[:, None] - eligible[centres]) / np.maximum(best - worst, 1)).var(2).argmin(1)


def _left_skewed(gains: NDArray, priors: DecisionPriors) -> NDArray:
    """Mark the candidates whose large standard deviation comes from a long tail of bad outcomes.

    A UCB rule takes any wide posterior for promise. Far from the data of a skewed target, though, even the
    95% quantile of the `gains` `[candidates, draws]` can fall short of mean + sd. The candidate with the best
    mean is never marked.
    """
    mean, sd = gains.mean(1), gains.std(1)
    wide = (sd > priors.wide_sd) & (mean < mean.max())
    wide[wide] = np.quantile(gains[wide], _UPPER_QUANTILE, axis=1) < (mean + sd)[wide]
    return wide


def _state_for(
    belief: Belief,
    pool: NDArray,
    fresh: NDArray,
    gains: NDArray,
    planned: NDArray,
    trials_left: int,
    aim: float,
    *,
    still_to_plan: int = 0,
    budget: float = math.inf,
) -> State:
    """Build the policy's input from a fitted belief, in the form that it had during training."""
    data, knobs, space, each = belief.data, belief.knobs, belief.space, np.arange(len(belief.names))
    sets, z = knobs.standardise(pool, len(each))
    planned_sets, planned_z = knobs.standardise(planned, len(each))
    tried = data.was_set.sum(0) + planned_sets.sum(0)
    totals = data.z.sum(0, where=data.was_set) + planned_z.sum(0)
    progress = Progress(
        tried=tried,
        rows=len(data.z),
        trials_done=data.was_set.any(1).sum() + len(planned),
        trials_left=min(trials_left, 10**9),
        aim=aim,
        best_measured=_best_measured(belief),
        usual_values=np.where(data.levels > 0, 0, totals / np.maximum(tried, 1)),
        always_set=np.mean(~space.optional),
        no_repeats=not space.continuous.any(),
        budgeted=math.isfinite(budget),
        planned=len(planned),
        still_to_plan=still_to_plan,
    )
    variables = Variables(each >= 0, np.isin(each, knobs.columns), belief.outputs[0])
    candidates = Pool(gains, sets, np.where(data.levels > 0, 1, z), fresh, space.cost(pool))
    return state_of(belief.surrogate, variables, candidates, progress)


def _best_measured(belief: Belief) -> float:
    """Return the highest gain of any experiment in this context that kept the limits, and at least 0.

    It is 0 with several objectives, where a gain is already an improvement on what has been run.
    """
    if belief.problem.objectives:
        return 0.0
    data, rows, goal = belief.data, rows_in_context(belief), standardised_goals(belief)[0]
    outputs = data.z[rows[data.was_set[rows].any(1)]][:, belief.outputs].T
    kept = (limits_of(belief).excess(outputs[..., None]) <= 0).all((0, 2))
    gains = goal.merit(outputs[0, kept]) - np.mean(goal.merit(belief.surrogate.baseline))
    return float(gains.max(initial=0))


def _knobs_that_matter(belief: Belief) -> NDArray:
    """Mark the knobs in which a difference makes an experiment new.

    Those are the knobs that must be set, and the others that probably affect an output (or else the
    likeliest).
    """
    return (belief.relevance >= min(0.5, belief.relevance.max())) | ~belief.space.optional


def _spacings(belief: Belief) -> list[tuple[float, NDArray]]:
    """List the spacings that a batch should keep, with the most preferred first.

    Each is a distance, as a share of a knob's range, and a mask of the knobs in which it is measured.
    """
    spacing, matter = belief.data.priors.decision.batch_spacing, _knobs_that_matter(belief)
    reach = reach_of(belief, np.ones(len(matter), bool))
    likely = reach >= reach.max() / 2
    return [(radius, knobs) for radius in (spacing, spacing / 2) for knobs in (likely, matter)]


def _kept_apart(free: NDArray, close: NDArray, gains: NDArray, sds: NDArray, belief: Belief) -> NDArray:
    """Narrow the mask `free` to the plausibly best candidates that keep the most preferred spacing.

    `close` `[spacings, candidates]` marks those that are too near an earlier choice. If no plausible
    candidate keeps any spacing, `free` is returned as it is.

    `sds` are the posterior standard deviations before the batch. Planning a run does not make its forecast
    come true, so a very uncertain mean is discounted as a recommendation is, before others are compared with
    it.
    """
    mean, priors = gains.mean(1), belief.data.priors.decision
    slack = 0 if belief.problem.objectives else priors.idle_effect  # Gains in hypervolume are all small.
    benchmark = (mean + priors.recommendation_coefficient * sds * (sds > priors.wide_sd))[free].max() - slack
    plausible = mean + priors.plausible_coefficient * gains.std(1) >= benchmark
    return next((apart for apart in free & plausible & ~close if apart.any()), free)


def spaced_points(
    space: Space, utility: Utility, found: Scored, tried: Tried, batch: int, generator: np.random.Generator
) -> NDArray:
    """Return the best points that keep the batch's spacing from each other, to be added to a shortlist.

    The points of a search gather on its peaks, so settings one or two spacings away from those are scored
    too.
    """
    belief, priors = utility.belief, utility.belief.data.priors.decision
    peaks = found.points[found.score(np.array(priors.ucb_coefficients)[:, None]).argmax(1)]
    if space.listed is None and len(around := _variations(belief, space, peaks, generator)):
        found = found.plus(evaluate(utility, around))
    ranked = found.points[np.argsort(-found.score(priors.plausible_coefficient), kind="stable")]
    ranked, kept = ranked[tried.untried(ranked)], [ranked[:0]]
    for radius, knobs in _spacings(belief)[:2]:
        rest = ranked
        for _ in range(min(2 * batch, _MOST_SPACED)):
            kept.append(rest[:1])
            rest = rest[~near(space, rest, rest[:1], radius, knobs)]
    return np.concatenate(kept)


def _variations(belief: Belief, space: Space, peaks: NDArray, generator: np.random.Generator) -> NDArray:
    """Vary the `peaks`: move or relabel one knob that matters in each copy, and now and then others."""
    points, matter = peaks[np.arange(_VARIATIONS) % len(peaks)], _knobs_that_matter(belief)
    lots = generator.random(points.shape) * (matter & ~np.isnan(points))
    moved = (lots > 0) & ((lots == lots.max(1, keepdims=True)) | (lots < 0.5 / matter.sum()))
    steps = generator.choice([-1, 1], points.shape) * generator.uniform(1, 2.5, points.shape)
    shifted = points + steps * belief.data.priors.decision.batch_spacing * space.widths
    elsewhere = np.where(space.fine, shifted, random_values(space, _VARIATIONS, generator))
    return distinct(allowed_near(space, np.where(moved, elsewhere, points)))
