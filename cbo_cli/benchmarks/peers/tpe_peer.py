"""Optuna's TPE as a peer, with its default settings."""

from itertools import combinations

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import TrialState

from core.history import History
from core.problem import Knob, Problem, Setting
from validation.regret.campaign import Choice

_SUBSET = "set of knobs"
_REDRAWS = 10


class Tpe:
    """TPE on a system. Observations within the ranges count as trials, and it recommends its best trial."""

    def __init__(self, problem: Problem, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._problem = problem
        self._samplers = [TPESampler(seed=seed)] * _REDRAWS + [RandomSampler(seed=seed + 1)] * _REDRAWS
        self._study = optuna.create_study(direction=problem.goal, sampler=self._samplers[0])
        self._sets = list(combinations(problem.knobs, problem.set_size))
        self._running: tuple[optuna.Trial, Setting] | None = None
        self._results: list[tuple[Setting, float]] = []

    def propose(self, history: History, trials_left: int) -> Choice:
        self._catch_up(history)
        # Among choices TPE often repeats itself, which would waste a trial: ask again, in the end at random.
        for sampler in self._samplers:
            self._study.sampler = sampler
            trial, setting = self._draw()
            if all(setting != tried for tried, _ in self._results):
                break
            self._study.tell(trial, state=TrialState.FAIL)
        else:
            trial, setting = self._draw()
        self._running = trial, setting
        return Choice(setting)

    def conclude(self, history: History) -> Choice:
        self._catch_up(history)
        return Choice(max(self._results, key=lambda result: self._problem.sign * result[1])[0])

    def _draw(self) -> tuple[optuna.Trial, Setting]:
        trial = self._study.ask()
        knobs = self._sets[
            trial.suggest_categorical(_SUBSET, range(len(self._sets))) if self._sets[1:] else 0
        ]
        return trial, {
            knob.name: trial.suggest_categorical(knob.name, knob.choices)
            if knob.choices
            else trial.suggest_float(knob.name, knob.low, knob.high)
            for knob in knobs
        }

    def _catch_up(self, history: History) -> None:
        if self._running is None:
            self._add_observations(history)
            return
        trial, setting = self._running
        outcome = float(history.values[-1, history.names.index(self._problem.target)])
        self._study.tell(trial, outcome)
        self._results.append((setting, outcome))

    def _add_observations(self, history: History) -> None:
        knobs = self._problem.knobs
        distributions = {knob.name: _distribution(knob) for knob in knobs}
        for values in history.values.tolist():
            row = dict(zip(history.names, values, strict=True))
            if all(knob.low <= row[knob.name] <= knob.high for knob in knobs):
                setting = {knob.name: row[knob.name] for knob in knobs}
                outcome = row[self._problem.target]
                self._study.add_trial(
                    optuna.create_trial(params=setting, distributions=distributions, value=outcome)
                )


def _distribution(knob: Knob) -> BaseDistribution:
    return CategoricalDistribution(knob.choices) if knob.choices else FloatDistribution(knob.low, knob.high)
