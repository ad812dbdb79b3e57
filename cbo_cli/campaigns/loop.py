"""The loop of `cbo optimize`: ask, measure, write down, tell."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cbo_cli.campaigns.simulators import Simulator
from cbo_cli.campaigns.wording import in_knob_order, setting_text
from cbo_cli.logs.append import LogWriter
from cbo_cli.logs.tables import table
from cbo_cli.logs.values import as_values, failed_readings, is_missing, unfinished
from cbo_cli.study import Study
from cbo_cli.terminal.output import number, progress, warn
from core.errors import InputError, RunError
from core.policy.aims import StudyAim
from core.problem import Setting

_SHEET_ROWS = 2**20 - 1  # What a worksheet holds under its header.


@dataclass(frozen=True)
class Plan:
    """How many observations and trials the log should hold in the end.

    Rows that it holds already count, and so does their cost.
    """

    observations: int
    trials: int
    budget: float | None
    aim: StudyAim
    max_failures: int
    context: Setting = field(default_factory=dict)  # of each call that does not return its own
    wanted: Mapping[str, Any] = field(default_factory=dict)  # the arguments of `Study.window`, for that aim


def check_room(plan: Plan, log: Path | None, study: Study | None = None) -> None:
    """Refuse a campaign that would outgrow its log. With a budget, the number of trials is only a cap."""
    limit = _SHEET_ROWS if log is not None and log.suffix.lower() == ".xlsx" else table.MAX_ROWS
    trials = plan.trials if plan.budget is None else 0
    rows = plan.observations + trials
    if study is not None:
        done = int(_finished_marks(study).any(axis=1).sum())
        to_come = max(plan.observations - (study.rows.used - done), 0) + max(trials - done, 0)
        rows = sum(vars(study.rows).values()) + to_come
    if rows > limit:
        raise InputError(
            f"--observations {plan.observations} and --trials {plan.trials} would bring the log to {rows:,} "
            f"rows; the limit is {limit:,}. Ask for fewer."
        )


def _finished_marks(study: Study) -> NDArray:
    """Return what each finished row set `[rows, variables]`."""
    return study.history.was_set[~unfinished(study.problem, study.history)]


class Loop:
    """Runs the simulator until a study meets its plan. Each measurement is logged before the next call."""

    def __init__(self, study: Study, simulator: Simulator, writer: LogWriter | None, plan: Plan) -> None:
        self._study = study
        self._simulator = simulator
        self._writer = writer
        self._plan = plan
        self._calls_finished = 0
        self._failures = 0

    def run(self) -> None:
        plan, trials = self._plan, int(_finished_marks(self._study).any(axis=1).sum())
        observed = self._study.rows.used - trials
        if observed < plan.observations:
            with progress("Observing", plan.observations, observed) as advance:
                for _ in range(observed, plan.observations):
                    self._measure({})
                    advance()
        if trials < plan.trials:
            with progress("Experimenting", plan.trials, trials) as advance:
                self._experiment(plan.trials - trials, advance)

    def _experiment(self, left: int, advance: Callable[..., None]) -> None:
        problem = self._study.problem
        while left:
            budget = self._budget_left()
            if budget is not None and budget < round(self._study.cheapest(), 12):
                warn(f"Stopped {left} short of --trials: {number(budget)} is left of the budget.")
                return
            (option,) = self._study.ask(
                budget=budget, aim=self._plan.aim, trials_left=left, quick=True, **self._plan.wanted
            )
            if outcome := self._measure(in_knob_order(problem, option.setting)):
                left -= 1
                result = outcome[problem.target]
                advance(status=f"{problem.target} = {result if isinstance(result, str) else number(result)}")

    def _budget_left(self) -> float | None:
        if self._plan.budget is None:
            return None
        history, knobs = self._study.history, self._study.problem.knobs
        uses = dict(zip(history.names, _finished_marks(self._study).sum(axis=0).tolist(), strict=True))
        spent = sum(k.cost * (uses[k.name] + sum(k.name in run for run in history.failed)) for k in knobs)
        # Rounded, so that three trials at 0.1 fit a budget of 0.3.
        return max(round(self._plan.budget - spent, 12), 0.0)

    def _measure(self, setting: Setting) -> Setting | None:
        """Call the simulator once, and record its outcome.

        Returns None if it failed and the run may go on.
        """
        study, outcome = self._study, self._plan.context
        try:
            returned = self._simulator(setting, study.rows.used + study.rows.failed)
            outcome = {**self._plan.context, **as_values(study.problem, returned)}
            _check_complete(study, setting, outcome)
            study.tell(setting, outcome)
        except InputError as error:
            self._fail(setting, RunError(f"The simulator returned a bad value: {error}"))
            return None
        except RunError as error:
            self._fail(setting, error, outcome if is_missing(outcome.get(study.problem.target, 0)) else None)
            return None
        self._write(setting, outcome)
        self._calls_finished += 1
        return outcome

    def _write(self, setting: Setting, outcome: Setting) -> None:
        if self._writer is None:
            return
        try:
            warn(*self._writer.add_measurement(setting, outcome))
        except (InputError, RunError):
            warn(f"This measurement is not in the log: set {dict(setting)}, measured {dict(outcome)}.")
            raise

    def _fail(self, setting: Setting, error: RunError, outcome: Setting | None = None) -> None:
        """Go on if the plan allows it, or else end the run. `outcome` is that of a call with a NaN target.

        The next run repeats the call that ended this one, in case the fault has been mended. If that very
        first call fails, it goes into the log as failed, so that one bad setting cannot block the campaign.
        """
        problem = self._study.problem
        self._failures += 1
        going_on = bool(setting) and self._failures <= self._plan.max_failures
        call = f"With {setting_text(problem, setting, ', ')}" if setting else "While observing"
        message = f"{call}: {error}"
        if setting and (going_on or not self._calls_finished):
            others = failed_readings(problem, self._study.history, outcome or {})
            self._study.tell(setting, {**others, problem.target: math.nan})
            if self._writer is not None:
                warn(*self._writer.add_failure(setting, {**self._plan.context, **others}))
            message += " That setting now counts as failed."
        if not going_on:
            raise RunError(message) from error
        warn(message)


def _check_complete(study: Study, setting: Setting, outcome: Setting) -> None:
    """Raise unless the simulator returned a value for every variable that was not set."""
    for name, value in outcome.items():
        if is_missing(value) and name not in (*study.problem.ignore, *study.problem.error_columns):
            raise RunError(f"The simulator returned NaN or None for {name!r}.")
    for name in study.history.names:
        if name not in outcome and name not in setting:
            returned = ", ".join(outcome) or "an empty dict"
            raise RunError(f"The simulator omitted {name!r}; it returned {returned}.")
