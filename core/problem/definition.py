"""The `Problem` record, and the checks that its parts fit together.

Whether any setting can keep all the rules is found later, when the search space is built.
"""

import math
from collections import Counter
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np
from pyrsistent import pmap

from core.errors import InputError
from core.problem.constraints import parse_constraint
from core.problem.parts import (
    Bound,
    Candidates,
    Descriptors,
    Goal,
    Knob,
    Limit,
    Mixture,
    Objective,
    Setting,
    Tie,
)

MOST_OBJECTIVES = 12  # the target included


@dataclass(frozen=True)
class Problem:
    """A target, a goal, the knobs and what is known. An experiment costs the sum of its knobs' costs."""

    target: str
    goal: Goal
    knobs: tuple[Knob, ...]
    max_set_size: int | None = None  # the most knobs that one experiment may set
    designed: bool = False  # whether every row and every suggestion sets every knob
    ignore: tuple[str, ...] = ()  # columns that are not variables
    required: tuple[tuple[str, str], ...] = ()  # (cause, effect) edges that are known to exist
    forbidden: tuple[tuple[str, str], ...] = ()  # and those that are known not to
    limits: tuple[Limit, ...] = ()
    mixtures: tuple[Mixture, ...] = ()
    context: tuple[str, ...] = ()  # known before a run; never set, and never an effect
    results: tuple[str, ...] = ()  # measured with the target or worked out from it; never its cause
    order: str | None = None  # the column that orders the runs in time, which `History.times` holds
    bounds: tuple[Bound, ...] = ()
    value: float | None = None  # for the goal "match"
    objectives: tuple[Objective, ...] = ()  # beside the target
    constraints: tuple[str, ...] = ()  # on knobs, in the equation language, with <= or >=
    exclude: tuple[Setting, ...] = ()  # combinations that are never suggested or adopted
    candidates: Candidates | None = None  # if given, only its rows are suggested or adopted
    ties: tuple[Tie, ...] = ()  # found in a log; the user never states them
    confounded: tuple[tuple[str, str], ...] = ()  # pairs that are known to share a hidden cause
    errors: tuple[tuple[str, str], ...] = ()  # (variable, the column that holds its standard error)
    descriptors: tuple[Descriptors, ...] = ()  # of the labels of knobs and contexts

    def __post_init__(self) -> None:
        object.__setattr__(self, "exclude", tuple(map(pmap, self.exclude)))
        _check(self)

    @property
    def sign(self) -> float:
        """The factor that turns the target into something to maximise. It is meaningless for "match"."""
        return 1.0 if self.goal == "maximize" else -1.0

    @property
    def goals(self) -> tuple[Objective, ...]:
        """Every objective, the target's first."""
        return (Objective(self.target, self.goal, self.value), *self.objectives)

    @property
    def knob_names(self) -> tuple[str, ...]:
        return tuple(knob.name for knob in self.knobs)

    @property
    def always_set(self) -> tuple[str, ...]:
        """The knobs that no row leaves alone."""
        return self.knob_names if self.designed else ()

    @property
    def outputs(self) -> tuple[str, ...]:
        """The variables that are forecast: the target, the other objectives, then those with limits."""
        return tuple(
            dict.fromkeys([self.target, *(x.name for x in self.objectives), *(x.name for x in self.limits)])
        )

    @property
    def graph_names(self) -> tuple[str, ...]:
        """The variables of which something is stated about the graph."""
        return tuple(name for pair in (*self.required, *self.forbidden, *self.confounded) for name in pair)

    @property
    def error_columns(self) -> tuple[str, ...]:
        """The columns of standard errors. They are no variables: `History.errors` holds their values."""
        return tuple(column for _, column in self.errors)

    @property
    def set_size(self) -> int:
        """The most knobs that one experiment may set."""
        return min(self.max_set_size or len(self.knobs), len(self.knobs))

    def knob(self, name: str) -> Knob:
        return self.knobs[self.knob_names.index(name)]

    def cost(self, setting: Setting) -> float:
        """Return the sum of the costs of the knobs that `setting` sets."""
        return float(sum(self.knob(name).cost for name in setting))


def _check(problem: Problem) -> None:
    _check_objectives(problem)
    _check_knobs(problem)
    _check_mixtures(problem)
    _check_graph(problem)
    _check_roles(problem)
    _check_errors(problem)
    for pair in problem.confounded:
        _check_confounded(problem, *pair)
    for text in problem.constraints:
        _check_constraint(problem, text)
    for combination in problem.exclude:
        _check_exclusion(problem, combination)
    if problem.candidates is not None:
        _check_candidates(problem, problem.candidates)
    _check_ties(problem)
    for table in problem.descriptors:
        _check_descriptors(problem, table)


def _check_objectives(problem: Problem) -> None:
    if len(problem.goals) > MOST_OBJECTIVES:
        raise InputError(
            f"The problem has {len(problem.goals)} objectives with the target, and the most is "
            f"{MOST_OBJECTIVES}: among so many, hardly any setting beats another in all. Make some of them "
            "[limits], or combine them in a calculated column."
        )
    for name, count in Counter(objective.name for objective in problem.goals).items():
        if count > 1:
            raise InputError(f"{name!r} has {count} goals. List it once, as the target or as an objective.")
    for objective in problem.objectives:
        if objective.name in problem.knob_names:
            raise InputError(
                f"{objective.name!r} is a knob, and an objective is a measured or calculated column. Add a "
                "column to the log that copies it, and make that the objective."
            )


def _check_knobs(problem: Problem) -> None:
    names = problem.knob_names
    if not names:
        raise InputError("The problem has no knobs. Name at least one variable that can be set.")
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"Knob {name!r} is listed {count} times; list it once.")
    if problem.target in names:
        raise InputError(f"The target {problem.target!r} cannot also be a knob; remove it from the knobs.")
    if problem.max_set_size is not None and problem.max_set_size < 1:
        raise InputError(f"max_set_size must be 1 or more, not {problem.max_set_size}.")
    if problem.designed and problem.set_size < len(names):
        raise InputError(
            f"A designed experiment sets all {len(names)} knobs, but max_set_size is "
            f"{problem.max_set_size}. Remove one of the two settings."
        )
    for limit in problem.limits:
        if limit.name in names:
            raise InputError(f"{limit.name!r} is a knob; narrow its range instead of giving it a limit.")
    for name in (*problem.outputs, *names):
        if name in problem.ignore:
            raise InputError(f"{name!r} is both used and ignored; remove it from `ignore`.")


def _check_mixtures(problem: Problem) -> None:
    mixed: set[str] = set()
    for mixture in problem.mixtures:
        label = f"Mixture of {', '.join(mixture.knobs)}"
        if len(mixture.knobs) < 2:
            raise InputError(f"{label}: a mixture needs two knobs or more.")
        for name in mixture.knobs:
            if name not in problem.knob_names or problem.knob(name).choices:
                raise InputError(f"{label}: {name!r} must be a knob with a range.")
            if problem.knob(name).scale == "log":
                raise InputError(f"{label}: {name!r} is part of a sum, so it cannot have a log scale.")
            if name in mixed:
                raise InputError(f"{label}: {name!r} is in a mixture already; list it once.")
            mixed.add(name)
        if len(mixture.knobs) > problem.set_size:
            raise InputError(f"{label}: raise max_set_size to at least {len(mixture.knobs)}.")
        knobs = [problem.knob(name) for name in mixture.knobs]
        least = sum(math.ceil(knob.low) if knob.integer else knob.low for knob in knobs)
        most = sum(math.floor(knob.high) if knob.integer else knob.high for knob in knobs)
        slack = 1e-12 * (abs(least) + abs(most))
        if not least - slack <= mixture.total <= most + slack:
            raise InputError(f"{label}: the ranges allow totals from {least} to {most}, not {mixture.total}.")
        free = [knob for knob in knobs if not knob.integer]
        fewest = mixture.total - sum(knob.high for knob in free) - slack
        if math.ceil(fewest) > mixture.total - sum(knob.low for knob in free) + slack:
            raise InputError(f"{label}: whole-number knobs cannot sum to {mixture.total}.")


def _check_graph(problem: Problem) -> None:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for cause, effect in problem.required:
        if (cause, effect) in problem.forbidden:
            raise InputError(f"The edge {cause} -> {effect} is both required and forbidden; keep one.")
        if problem.designed and effect in problem.knob_names:
            raise InputError(f"{effect!r} is set in every designed experiment, so {cause!r} cannot cause it.")
        sorter.add(effect, cause)
    try:
        sorter.prepare()
    except CycleError as error:
        raise InputError(f"The required edges form a cycle: {' -> '.join(error.args[1])}.") from error


def _check_roles(problem: Problem) -> None:
    roles = {
        "the target": (problem.target,),
        "a knob": problem.knob_names,
        "under `context`": problem.context,
        "under `results`": problem.results,
        "the `order`": () if problem.order is None else (problem.order,),
        "ignored": problem.ignore,
    }
    for (first, names), (second, others) in combinations(roles.items(), 2):
        if shared := [name for name in names if name in others]:
            raise InputError(f"{shared[0]!r} is both {first} and {second}; give it one role.")
    for name in problem.outputs:
        if name in (*problem.context, problem.order):
            raise InputError(
                f"{name!r} is known before a run, so no setting can move it or keep a limit on it."
            )
    for bound in problem.bounds:
        if bound.name in (*problem.knob_names, *problem.ignore, problem.order):
            raise InputError(
                f"[bounds] are for measured variables, and {bound.name!r} is not one; remove it."
            )
    for cause, effect in problem.required:
        if effect in problem.context:
            raise InputError(f"{effect!r} is context, so {cause!r} cannot cause it; drop the required edge.")
        if cause in problem.results and effect not in problem.results:
            raise InputError(f"{cause!r} is a result, so it cannot cause {effect!r}; drop the required edge.")


def _check_errors(problem: Problem) -> None:
    unmeasured = (*problem.knob_names, *problem.context, *problem.ignore, problem.order)
    used = (*problem.outputs, *problem.knob_names, *problem.context, *problem.results, problem.order)
    used += (*problem.graph_names, *(bound.name for bound in problem.bounds))
    variables = [name for name, _ in problem.errors]
    for name, column in problem.errors:
        if name in unmeasured:
            raise InputError(f"[errors] are for measured variables, and {name!r} is not one; remove it.")
        if variables.count(name) > 1:
            raise InputError(f"[errors] gives {name!r} more than one column; keep one.")
        if column in (*used, *variables):
            raise InputError(
                f"{column!r} holds the error of {name!r}, so it is no variable and can have no other role. "
                'Under [errors] the variable comes first, as in yield = "yield_sem".'
            )


def _check_confounded(problem: Problem, first: str, second: str) -> None:
    if first == second:
        raise InputError(f"`confounded` pairs {first!r} with itself; name two different variables.")
    for name, other in ((first, second), (second, first)):
        if name in (*problem.always_set, *problem.context):
            role = "context" if name in problem.context else "set in every designed experiment"
            raise InputError(
                f"{name!r} is {role}, so nothing causes it, and it shares no hidden cause with {other!r}; "
                "drop that pair from `confounded`."
            )


def _check_constraint(problem: Problem, text: str) -> None:
    place, names = f"Constraint {text!r}", sorted(parse_constraint(text).knobs)
    hint = " A name with spaces or signs goes between backticks, and a measured variable under [limits]."
    if not names:
        raise InputError(f"{place} names no knob; remove it.")
    for name in names:
        if _knob(problem, name, place, hint).categorical:
            raise InputError(f"{place}: {name!r} has text choices. Rule those out with `exclude`.")


def _check_exclusion(problem: Problem, combination: Setting) -> None:
    if not combination:
        raise InputError('An entry of `exclude` is empty. Write it like { solvent = "THF", base = "NaH" }.')
    for name, value in sorted(combination.items()):
        knob = _knob(problem, name, "`exclude`")
        if knob.choices and value not in knob.choices:
            choices = ", ".join(map(repr, knob.choices))
            raise InputError(f"`exclude`: {name!r} is never {value!r}; its choices are {choices}.")
        if not knob.choices and (isinstance(value, str) or not knob.low <= value <= knob.high):
            raise InputError(
                f"`exclude`: {name!r} is never {value!r}; it runs from {knob.low} to {knob.high}."
            )


def _check_candidates(problem: Problem, table: Candidates) -> None:
    for name, column in zip(table.names, table.values.T, strict=True):
        knob, blank = _knob(problem, name, table.title), np.isnan(column)
        if problem.designed and blank.any():
            raise InputError(
                f"{table.title}: candidate {blank.argmax() + 1} has no {name!r}, but a designed experiment "
                "sets every knob. Fill it in."
            )
        if knob.categorical != (name in table.levels) and not blank.all():
            kinds = ("text", "numbers") if knob.categorical else ("numbers", "text")
            raise InputError(f"{table.title}: the knob {name!r} takes {kinds[0]}, but they give {kinds[1]}.")


def _check_descriptors(problem: Problem, table: Descriptors) -> None:
    if [other.name for other in problem.descriptors].count(table.name) > 1:
        raise InputError(f"{table.name!r} has more than one table of descriptors; join them into one.")
    if table.name in problem.context:
        return
    knob, described = _knob(problem, table.name, table.title), set(table.labels)
    if not knob.categorical:
        raise InputError(f"{table.title}: only a knob whose choices are text can have descriptors.")
    if missing := [label for label in knob.choices if label not in described]:
        raise InputError(f"{table.title} have no row for {missing[0]!r}. Add one, or drop that choice.")


def _check_ties(problem: Problem) -> None:
    followers = [tie.follower for tie in problem.ties]
    for tie in problem.ties:
        place = f"The tie of {tie.follower!r} to {tie.leader!r}"
        if any(_knob(problem, name, place).categorical for name in (tie.leader, tie.follower)):
            raise InputError(f"{place} needs two knobs that take numbers.")
        if tie.leader in followers or followers.count(tie.follower) > 1:
            raise InputError(f"{place}: tie each copy once, to a knob that follows none.")
        if not (math.isfinite(tie.offset) and math.isfinite(tie.slope) and tie.slope):
            raise InputError(f"{place} needs a finite offset, and a finite slope other than 0.")


def _knob(problem: Problem, name: str, place: str, hint: str = "") -> Knob:
    """Return the knob that a rule names, or raise an error that begins with `place`."""
    if name not in problem.knob_names:
        raise InputError(
            f"{place}: {name!r} is not a knob; the knobs are {', '.join(problem.knob_names)}.{hint}"
        )
    return problem.knob(name)
