"""What to try next: a space-filling design at first, then the policy's choice from what a search finds."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from pyrsistent import pvector

from core.acquisition.batch import Decision, PoolDraws, Request, choose, draw_pool, spaced_points
from core.acquisition.family import family_belief
from core.acquisition.measured import Tried, latest_points, past_points, tried_of
from core.acquisition.optimize import search
from core.acquisition.shortlist import Shortlist, shortlist, without_idle_knobs
from core.acquisition.split_plot import best_shared, quotas
from core.acquisition.utility import utility_of
from core.advice import cautions
from core.advice.reasons import by_family, explained, spread_over
from core.belief.posterior import Belief
from core.campaign.advice import Answer, Option
from core.campaign.first_design import fills_space, first_design, no_forecast
from core.campaign.pareto import front_points
from core.errors import InputError
from core.messages import Message
from core.policy.aims import AIMS, Aim
from core.policy.policies import RULES, Policy, is_fixed_rule
from core.policy.trained import family_of
from core.space.encoding import keys
from core.space.sampling import corner_points
from core.space.search_space import Space
from core.space.snapping import allowed_near, setting_of
from core.window.records import Specification
from core.window.widening import can_widen, widening, with_reasons

MOST_BATCH = 384
_CORNERS = 32  # runs of a two-level design that are on offer under the aim `causes`


def ask(
    belief: Belief,
    policy: Policy,
    seed: int,
    *,
    batch: int = 1,
    budget: float | None = None,
    aim: Aim | Specification = "balanced",
    trials_left: int | None = None,
) -> Answer:
    """Suggest `batch` distinct experiments that cost at most `budget` together.

    Each is chosen as if the pending ones, and those before it in the batch, had come out as expected. If the
    aim is a specification they are chosen to widen its window, and the policy has no part in that.
    """
    return deliberate(belief, policy, seed, batch, budget, aim, trials_left)[0]


def deliberate(
    belief: Belief,
    policy: Policy,
    seed: int,
    batch: int,
    budget: float | None,
    aim: Aim | Specification,
    trials_left: int | None,
    reported: Belief | None = None,
) -> tuple[Answer, list[Decision]]:
    """Return the answer of `ask`, and the policy's decisions behind it. A first design has no decisions.

    The forecasts and the cautions come from `reported`, a more careful fit to the same rows, if it is given.
    """
    _check_request(batch, aim, trials_left)
    generator, tried = np.random.default_rng([seed % 2**64, 1]), tried_of(belief)
    space = belief.space.within(math.inf if budget is None else budget)
    decisions: list[Decision] = []
    reasons: list[str] = []
    # A simulator only assumes its causes, and a window is widened without the policy.
    family = None if isinstance(aim, Specification) or str(aim) == "causes" else family_of(policy)
    fitted = family_belief(belief, family, generator) if family else None
    if not fitted and (
        fills_space(belief) or (isinstance(aim, Specification) and not can_widen(belief, aim))
    ):
        space, points = first_design(space, tried, batch, belief.data.priors.decision, generator)
    elif isinstance(aim, Specification):
        space, points, reasons = widening(belief, aim, space, tried, batch, trials_left, generator)
    else:
        request = Request(policy, batch, AIMS[aim], trials_left)
        space, decisions = _decide(fitted or belief, space, tried, request, generator)
        points = np.array([decision.point for decision in decisions])
        if policy is not RULES["random"]:  # The random baseline must not benefit from the model.
            points = without_idle_knobs(fitted or belief, space, points, tried)
    _check_enough(space, len(points), batch)
    settings, belief = [setting_of(space, point) for point in points], reported or belief
    if fitted:
        options = by_family(belief, fitted, settings, decisions)
    elif decisions:
        options = explained(belief, settings, decisions, for_causes=str(aim) == "causes")
    elif isinstance(aim, Specification) and reasons:
        options = with_reasons(belief, aim, settings, reasons)
    else:
        options = spread_over(belief, settings, tried)
    warnings = [*_cautions(belief, options)]
    if family and not fitted:
        warnings.append(
            Message(
                "The rows do not look like those of the family that the policy was trained on, so it chose "
                "from the log alone.",
                "If they should, check the units, or widen the family's parameters and train again.",
            )
        )
    if len(points) < batch:
        warnings.append(f"The budget of {budget:g} covers only {len(points)} of the {batch} experiments.")
    if tried.repeats(points).any() and not reasons:  # For a window, a repeat is chosen on its merits.
        warnings.append("Too few untried settings are left, so a suggestion repeats one that was run.")
    return Answer(pvector(options), pvector(warnings)), decisions


def _decide(
    belief: Belief, space: Space, tried: Tried, request: Request, generator: np.random.Generator
) -> tuple[Space, list[Decision]]:
    """Search, make a shortlist and let the policy choose from it.

    Returns the space, restricted to any values that the batch must share, and the decisions.
    """
    utility, batch = utility_of(belief, space, guided=True), request.batch
    ucb_coefficients, effort = belief.data.priors.decision.ucb_coefficients, belief.surrogate.effort
    # Beside observations, a randomised two-level design finds the causes better than a policy's choices do.
    screens = request.aim == AIMS["causes"] and not (belief.problem.designed or is_fixed_rule(request.policy))
    request = request._replace(policy=RULES["random"]) if screens else request

    def candidates(space: Space, starts: NDArray, size: int) -> tuple[Shortlist, PoolDraws]:
        found = search(space, utility, belief.relevance, starts, ucb_coefficients, effort, generator)
        spaced = size > 1 and space.table is None
        apart = [spaced_points(space, utility, found, tried, size, generator)] if spaced else []
        if size > 1 and belief.problem.objectives and space.listed is None:
            # The search gathers where one run adds most. Once that is planned, the rest of the front matters.
            apart.append(_untried_on_front(belief, space, tried, size, generator))
        corners = corner_points(space, _CORNERS + size, generator) if screens else starts[:0]
        pool = shortlist(
            belief, space, found, tried, size, generator, [*apart, corners[~tried.barred(corners)]]
        )
        if screens:
            drawn = set(keys(corners))
            pool = pool._replace(fresh=np.array([key in drawn for key in keys(pool.points)]))
        _check_enough(space, len(pool.points), size)
        return pool, draw_pool(utility, pool.points, tried.planned, generator)

    starts = np.concatenate([past_points(belief, 4), latest_points(belief, 4)])
    if quotas(space, batch):
        pool, pool_draws = candidates(space, starts, 1)
        space = best_shared(space, utility, pool.points, pool_draws, tried, request, generator)
        starts = np.concatenate([starts, pool.points])
    return space, choose(belief, space, *candidates(space, starts, batch), tried, request, generator)


def _untried_on_front(
    belief: Belief, space: Space, tried: Tried, batch: int, generator: np.random.Generator
) -> NDArray:
    count = batch + belief.data.priors.decision.pareto_options
    points = allowed_near(space, front_points(belief, count, generator))
    return points[tried.untried(points)]


def _cautions(belief: Belief, options: list[Option]) -> Iterator[str]:
    table, candidates = belief.space.table, belief.problem.candidates
    if table is not None and candidates is not None and len(table) < len(candidates):
        yield (
            f"{candidates.title} include {len(candidates) - len(table):,} of {len(candidates):,} that the "
            "knobs' ranges or the problem's rules do not allow. Those are never suggested."
        )
    if not belief.informed:
        yield no_forecast(belief)
        return
    yield from cautions.too_few_rows(belief)
    yield from cautions.thin_outputs(belief)
    yield from cautions.unseen_context(belief)
    yield from cautions.about_options(belief, options, "Suggestion")


def _check_enough(space: Space, count: int, batch: int) -> None:
    """Raise if there are too few points for the batch, unless the budget explains that and some are left."""
    if count < batch and (batch * space.costs.sum() <= space.budget or not count):
        shared = [space.knobs[at].name for at in quotas(space, batch)]
        raise InputError(
            f"There are too few distinct points for a batch of {batch}: the knobs allow {count} that are "
            "not pending"
            + f" and keep to `per_batch` for {', '.join(shared)}" * bool(shared)
            + ". Ask for fewer, or widen the knobs."
        )


def _check_request(batch: int, aim: str | Specification, trials_left: int | None) -> None:
    if not 1 <= batch <= MOST_BATCH:
        raise InputError(f"The batch (--batch) must be from 1 to {MOST_BATCH}, not {batch}.")
    if aim not in AIMS and not isinstance(aim, Specification):
        raise InputError(f"The aim (--aim) must be one of {', '.join(sorted(AIMS))}, window, not {aim!r}.")
    if trials_left is not None and trials_left < 1:
        raise InputError(f"The number of trials left (--trials-left) must be 1 or more, not {trials_left}.")
