"""The Python API: a campaign that can be asked for experiments and told their results."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from pyrsistent import pmap
from threadpoolctl import ThreadpoolController

from cbo_cli.contexts import Contexts
from cbo_cli.logs.dates import time_of, with_time
from cbo_cli.logs.load import RowCounts, Source
from cbo_cli.logs.offers import Offers, notice_many_pending, with_pending_as_candidates
from cbo_cli.logs.related import Sources, load_logs
from cbo_cli.logs.roles.knobs import Flags, named_knobs
from cbo_cli.logs.tables.sources import Frame
from cbo_cli.logs.values import (
    Trial,
    as_values,
    checked_context,
    checked_setting,
    checked_settings,
    is_missing,
    row_trial,
    unfinished,
    with_result,
)
from cbo_cli.problems.problem_file import read_problem
from cbo_cli.storage.plugin_files import load_plugins
from cbo_cli.storage.stored_policies import aim_cautions, load_policy
from core.advice.cautions import about_outliers, about_predictions
from core.advice.reasons import record_of
from core.analysis.records import Explanation
from core.belief.posterior import Belief
from core.campaign.advice import Answer, Likeness, Option
from core.campaign.plate import planned, plate_format
from core.campaign.state import Campaign
from core.errors import InputError
from core.history import History
from core.policy.aims import StudyAim
from core.problem import Goal, Knob, Problem, Value
from core.window.chance import chances_at
from core.window.contexts import logged_contexts
from core.window.records import USUAL_CHANCE, Specification, Window, aim_of
from validation.model_checks import ModelValidation, judge_model


class Study:
    """A log and a problem, held in memory. It never writes to the log.

    `log` is a path, a DataFrame or a sequence of dicts. Say what to optimise either with `problem` (a
    problem file or a `Problem`) or with `target`, `goal`, `knobs` and `designed`. `knobs` holds names, whose
    ranges then come from the log, or maps names to `(low, high)`. `variables` names columns to keep even if
    they are absent, constant or look like row numbers. `encoding` names that of a text file; by default it is
    detected. `sheet` names that of a workbook. `context` gives the values that all advice is for, unless a
    call gives others; without a problem it also says which columns are context. `value` is for the goal
    "match". With `pending_as_candidates`, the pending rows list what may be tried, and only they are
    suggested. `related` holds the logs of other campaigns, as a list or by name; the model learns from each
    as far as it proves alike. `plugins` lists the files to run for a policy with its own network.
    """

    def __init__(
        self,
        log: Source = (),
        problem: str | PathLike[str] | Problem | Flags | None = None,
        *,
        target: str | None = None,
        goal: Goal | None = None,
        knobs: Iterable[str] | Mapping[str, tuple[float, float]] = (),
        designed: bool = False,
        max_set_size: int | None = None,
        variables: Iterable[str] = (),
        policy: str | PathLike[str] = "pretrained",
        seed: int = 0,
        encoding: str | None = None,
        sheet: str | None = None,
        context: Mapping[str, Any] | None = None,
        value: float | None = None,
        pending_as_candidates: bool = False,
        related: Sources = (),
        plugins: Sequence[str | PathLike[str]] = (),
    ) -> None:
        if seed < 0:
            raise InputError(f"The seed must be 0 or more, not {seed}.")
        spec = _specification(problem, target, goal, named_knobs(knobs), designed, value)
        if isinstance(spec, Flags):
            spec = replace(
                spec, context=tuple(dict.fromkeys((*spec.context, *map(str.strip, context or {}))))
            )
        self._notices: list[str] = []
        chooser = load_policy(str(policy), self._notices.append, load_plugins(plugins))
        loaded, others = load_logs(log, related, spec, variables, encoding, sheet)
        self._offers: Offers = pmap()
        if pending_as_candidates:
            loaded, self._offers = with_pending_as_candidates(loaded)
        stated = (
            loaded.problem if max_set_size is None else replace(loaded.problem, max_set_size=max_set_size)
        )
        standing = checked_context(stated, loaded.history, context or {})
        campaign = Campaign(stated, loaded.history, chooser, seed, related=others)
        self._contexts = Contexts(campaign, loaded.context, standing)
        self._calendar = loaded.calendar
        self._log_cautions = loaded.cautions
        self._context_notices: list[str] = []
        self._skipped = loaded.rows.skipped
        self._notices += (*loaded.notices, *notice_many_pending(loaded))
        self._cautions: dict[str, Sequence[str]] = {}

    def __copy__(self) -> "Study":
        """Return a study that shares what has been fitted, but keeps its own rows and warnings."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _notices=list(self._notices), _cautions=dict(self._cautions))
        return twin

    @property
    def problem(self) -> Problem:
        """The problem as stated, with any ranges and choices that came from the log."""
        return self._campaign.problem

    @property
    def history(self) -> History:
        """The rows so far, with the pending and failed experiments."""
        return self._campaign.history

    @property
    def modelled_problem(self) -> Problem:
        """The problem with what the rows have shown: the knobs' scales, ties, and further results."""
        return self._belief.problem

    @property
    def context(self) -> dict[str, Value]:
        """The context that advice is for, unless a call gives another."""
        context = self._contexts.completed({})
        return {name: context[name] for name in self.problem.context if name in context}

    @property
    def rows(self) -> RowCounts:
        """How many rows are used, pending, failed and skipped."""
        history = self.history
        offered = sum(len(rows) for setting, rows in self._offers.items() if setting not in history.pending)
        used = len(history) - int(unfinished(self.problem, history).sum())
        return RowCounts(used, len(history.pending) + offered, len(history.failed), self._skipped)

    @property
    def warnings(self) -> list[str]:
        """Notices about the log, the policy and the context, then the `cautions`."""
        return list(dict.fromkeys((*self._notices, *self._context_notices, *self.cautions)))

    @property
    def cautions(self) -> list[str]:
        """The warnings that bear on the latest answer to each kind of question."""
        cautions = (caution for group in self._cautions.values() for caution in group)
        return list(dict.fromkeys((*self._log_cautions, *cautions)))

    def ask(
        self,
        batch: int | None = None,
        *,
        budget: float | None = None,
        aim: StudyAim = "balanced",
        trials_left: int | None = None,
        context: Mapping[str, Any] | None = None,
        quick: bool = False,
        plate: int | str | tuple[int, int] | None = None,
        replicates: int = 0,
        at_least: float | None = None,
        at_most: float | None = None,
        chance: float | None = None,
    ) -> list[Option]:
        """Suggest the next `batch` experiments, costing at most `budget` together. Asking changes nothing.

        Their forecasts are those of `predict`. With `quick` the settings are the same, but the forecasts come
        from the rougher fit that chose them, which saves most of the time.

        `replicates` adds repeats of a reference setting. `plate`, such as 96 or "4x6", gives each option a
        well. With either, the options come in a random order in which to run them. By default `batch` is 1,
        or fills the plate.

        The aim "window" widens the operating window that `at_least`, `at_most` and `chance` state.
        """
        wanted = aim_of(self.problem, aim, at_least, at_most, chance)
        campaign, wells = self._in(context), None if plate is None else plate_format(plate)

        def chosen(size: int, left: float | None) -> Answer:
            return campaign.ask(size, budget=left, aim=wanted, trials_left=trials_left, quick=quick)

        with _one_thread():
            answer = planned(campaign, chosen, batch, budget, wells, replicates)
        self._cautions["ask"] = answer.warnings
        if aim != "window":
            self._notices += aim_cautions(self._campaign.policy, aim)
        return list(answer.options)

    def cheapest(self) -> float:
        """Return the cost of the cheapest experiment that the problem allows."""
        return self._campaign.space.cheapest

    def mark_pending(self, setting: Mapping[str, Any]) -> None:
        """Note that an experiment is under way, so that `ask` looks elsewhere until it is told."""
        values = checked_setting(self.problem, self.history, setting)
        if not values:
            raise InputError("A pending experiment must set a knob.")
        self._adopt(replace(self.history, pending=self.history.pending.append(pmap(values))))

    def tell(self, setting: Mapping[str, Any], outcome: Mapping[str, Any]) -> None:
        """Add a row: what was set (nothing, for an observation) and measured. A NaN target is a failure.

        The outcome also carries the run's context, if it is not the study's own, its `order` value, and its
        standard errors. A value beyond detection is text, as in a log: "<0.05", ">300" or "n.d.".
        """
        problem, calendar, time = self.problem, self._calendar, None
        values = checked_setting(problem, self.history, setting)
        cells = {**self._contexts.standing, **as_values(problem, outcome)}
        if problem.order is not None and not is_missing(stamp := cells.get(problem.order, math.nan)):
            time, calendar = time_of(problem.order, stamp, calendar)
        history = with_time(with_result(problem, self.history, pmap(values), cells), time)
        known = {name: cells[name] for name in problem.context if not is_missing(cells.get(name, math.nan))}
        backdated = time is not None and history.times is not None and (history.times > time).any()
        self._adopt(history, {} if backdated else checked_context(problem, history, known))
        self._calendar, self._offers = calendar, self._offers.discard(pmap(values))

    def row_offering(self, setting: Mapping[str, Any]) -> int | None:
        """With `pending_as_candidates`, return the number of any pending row that has this setting."""
        return min(
            self._offers.get(pmap(checked_setting(self.problem, self.history, setting)), ()), default=None
        )

    def number_rows_as(self, logged: History) -> None:
        """Take the row numbers that cautions cite from a log to which every told row has been written."""
        self._adopt(replace(self.history, row_numbers=logged.row_numbers, row_word=logged.row_word))

    def best(self, *, context: Mapping[str, Any] | None = None) -> Option:
        """Return the option to adopt if the campaign stopped now."""
        with _one_thread():
            answer = self._in(context).recommend()
        self._cautions["best"] = answer.warnings
        return answer.options[0]

    def best_measured(self) -> tuple[int, Trial] | None:
        """Return the number and the contents of the best row in the context that breaks no limit, if any."""
        history, record = self._belief.history, record_of(self._belief)
        return record and (history.row_number(record.row), row_trial(self.problem, history, record.row))

    def pareto(self, *, context: Mapping[str, Any] | None = None) -> list[Option]:
        """Return options on the Pareto front of the objectives, from the best target down."""
        with _one_thread():
            answer = self._in(context).pareto()
        self._cautions["pareto"] = answer.warnings
        return list(answer.options)

    def predict(
        self, settings: Iterable[Mapping[str, Any]] | Frame, *, context: Mapping[str, Any] | None = None
    ) -> list[Option]:
        """Forecast each of `settings`, which are dicts or the rows of a DataFrame."""
        checked = checked_settings(self.problem, self.history, settings)
        with _one_thread():
            return list(self._in(context).predict(checked))

    def cautions_about(
        self,
        options: Sequence[Option],
        *,
        context: Mapping[str, Any] | None = None,
        numbers: Sequence[int] | None = None,
    ) -> list[str]:
        """Say why forecasts from `predict` may mislead: extrapolation, broken rules, or the log itself."""
        with _one_thread():
            return list(about_predictions(self._in(context).belief, options, numbers))

    def explain(
        self, *, tolerance: float | None = None, context: Mapping[str, Any] | None = None
    ) -> Explanation:
        """Say what each knob does, and whether to stop.

        A gain below `tolerance` is not worth going on for.
        """
        with _one_thread():
            explanation = self._in(context).explain(tolerance)
        self._cautions["explain"] = explanation.warnings
        return explanation

    def window(
        self,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        chance: float | None = USUAL_CHANCE,
        context: Mapping[str, Any] | None = None,
        all_contexts: bool = False,
    ) -> Window:
        """Find the largest box of settings in which one run meets its specification with `chance`.

        That is `at_least`, `at_most` or both for the target, and every limit. With `all_contexts` it holds in
        each context of the log, but for the variables that `context` or the study fixes.
        """
        specification = Specification.of(at_least, at_most, chance)
        campaign, contexts = self._across(context, all_contexts)
        with _one_thread():
            window = campaign.window(specification, contexts)
        self._cautions["window"] = window.warnings
        return window

    def chances(
        self,
        settings: Iterable[Mapping[str, Any]] | Frame,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        context: Mapping[str, Any] | None = None,
        all_contexts: bool = False,
    ) -> list[float]:
        """Return each setting's chance that one run meets the specification; see `window`."""
        checked = checked_settings(self.problem, self.history, settings)
        campaign, contexts = self._across(context, all_contexts)
        with _one_thread():
            return chances_at(campaign.own_belief, Specification(at_least, at_most), checked, contexts)

    def validate_model(self) -> ModelValidation:
        """Cross-validate the model, and judge whether it beats the mean and its intervals are wide enough."""
        with _one_thread():
            verdict, belief = judge_model(self.problem, self._campaign.cross_validation), self._belief
        self._cautions["validate_model"] = (*verdict.warnings, *belief.assumptions, *about_outliers(belief))
        return verdict

    def likeness(self, *, context: Mapping[str, Any] | None = None) -> list[Likeness]:
        """Say how alike each related log, and each other label of a context, has proved to this campaign."""
        with _one_thread():
            return list(self._in(context).belief.likeness)

    def parents(self) -> dict[str, float]:
        """Return each other variable's probability of being a direct cause of the target."""
        return dict(self._belief.parents())

    def confounded(self) -> dict[str, float]:
        """Return each knob's probability of sharing a hidden cause with the target."""
        chances = self._belief.confounded()
        return {name: chances[name] for name in self.problem.knob_names}

    def hidden_causes(self) -> dict[tuple[str, str], float]:
        """Return the probability of a shared hidden cause for every pair of variables, each pair once."""
        names, chances = self._belief.names, self._belief.surrogate.confounded.tolist()
        return {(a, b): chances[i][j] for i, a in enumerate(names) for j, b in enumerate(names) if i < j}

    def edges(self) -> dict[tuple[str, str], float]:
        """Return the probability of every (cause, effect) edge."""
        names, chances = self._belief.names, self._belief.edges.tolist()
        return {(a, b): chances[i][j] for i, a in enumerate(names) for j, b in enumerate(names) if i != j}

    @property
    def _belief(self) -> Belief:
        with _one_thread():
            return self._campaign.belief

    @property
    def _campaign(self) -> Campaign:
        return self._contexts.campaign({})

    def _in(self, context: Mapping[str, Any] | None) -> Campaign:
        """Return the campaign for a call's context, and note what had to be assumed of that context."""
        stated = checked_context(self.problem, self.history, context or {})
        self._context_notices = list(self._contexts.notices(stated))
        return self._contexts.campaign(stated)

    def _across(
        self, context: Mapping[str, Any] | None, all_contexts: bool
    ) -> tuple[Campaign, Sequence[Mapping[str, Value]]]:
        """Return the campaign for a call's context, and with `all_contexts` those of the log."""
        campaign = self._in(context)
        if not all_contexts:
            return campaign, ()
        stated = {**self._contexts.standing, **checked_context(self.problem, self.history, context or {})}
        self._context_notices = list(self._contexts.notices(campaign.context))
        return campaign, logged_contexts(self.problem, self.history, stated)

    def _adopt(self, history: History, latest: Mapping[str, Value] | None = None) -> None:
        """Replace the history, and forget the warnings about the old one."""
        self._contexts = self._contexts.after(history, latest or {})
        self._cautions, self._context_notices = {}, []


_thread_pools = cache(ThreadpoolController)  # Finding them takes longer than a decision.


def _one_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread.

    The matrices are small even for a long log, and on a busy machine its threads spin for minutes.
    """
    return _thread_pools().limit(limits=1)


def _specification(
    problem: str | PathLike[str] | Problem | Flags | None,
    target: str | None,
    goal: Goal | None,
    knobs: tuple[str | Knob, ...],
    designed: bool,
    value: float | None,
) -> Problem | Flags:
    """Return the problem, or the flags from which the log will complete one."""
    if problem is None:
        if target is None or goal is None:
            raise InputError('Give a problem, or a target and a goal ("minimize", "maximize" or "match").')
        return Flags(target, goal, knobs, designed, value=value)
    if target or goal or knobs or designed or value is not None:
        raise InputError("The problem already gives the target, goal, knobs and `designed`; leave those out.")
    return problem if isinstance(problem, Problem | Flags) else read_problem(Path(problem))
