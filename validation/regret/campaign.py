"""One campaign of a method on a task. Every method meets the same observations and the same noise."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from pyrsistent import PMap, pmap

from core.campaign.state import Campaign
from core.errors import RunError
from core.history import History, tell
from core.policy.aims import Aim
from core.policy.policies import Policy
from core.priors import PRIORS, Priors
from core.problem import Problem, Setting, Value
from validation.regret.suites import Task


@dataclass(frozen=True)
class Choice:
    """A setting that a method chose, with whatever else the method claims.

    `interval` is a 90% interval for the setting's expected target, `parents` gives each variable's
    probability of being a direct cause of the target, and `forecast` gives such an interval for any setting.
    """

    setting: Setting
    interval: tuple[float, float] | None = None
    parents: Mapping[str, float] | None = None
    forecast: Callable[[Setting], tuple[float, float]] | None = None


class Optimiser(Protocol):
    """A method during one campaign. `propose` gives the next trial, and `conclude` the recommendation.

    Each history extends the one before, except that on a task with a confounded knob `conclude` is called
    once more, with the trials alone.
    """

    def propose(self, history: History, trials_left: int) -> Choice: ...

    def conclude(self, history: History) -> Choice: ...


Method = Callable[[Problem, int], Optimiser]


@dataclass(frozen=True)
class Causal:
    """This product as a benchmark method. Each decision starts from the history, as `cbo suggest` does."""

    problem: Problem
    seed: int
    policy: Policy
    aim: Aim = "balanced"
    priors: Priors = PRIORS

    def propose(self, history: History, trials_left: int) -> Choice:
        (option,) = self._campaign(history).ask(aim=self.aim, trials_left=trials_left).options
        return Choice(option.setting, None if math.isnan(option.target.mean) else option.target.interval)

    def conclude(self, history: History) -> Choice:
        campaign = self._campaign(history)
        (option,) = campaign.recommend().options
        return Choice(
            option.setting,
            option.target.interval,
            campaign.belief.parents(),
            lambda setting: campaign.predict([setting])[0].target.interval,
        )

    def _campaign(self, history: History) -> Campaign:
        return Campaign(self.problem, history, self.policy, self.seed, self.priors)


@dataclass(frozen=True)
class Step:
    """A chosen setting, its true expected target, the method's 90% interval, and the seconds taken."""

    setting: PMap[str, Value]
    value: float
    interval: tuple[float, float] | None
    seconds: float


@dataclass(frozen=True)
class Run:
    """A finished campaign.

    `peak_bytes` is the process's peak memory, which the caller fills in. On a task with a confounded knob,
    `ends` holds the final forecasts at the two ends of that knob's range, and `trials_only` is the same
    campaign concluded without the observations.
    """

    trials: tuple[Step, ...]
    final: Step
    parents: PMap[str, float] | None
    peak_bytes: int = 0
    ends: tuple[Step, ...] = ()
    trials_only: "Run | None" = None


def noise_seed(task: Task, seed: int, trial: int = 0) -> tuple[int, ...]:
    """The seed of one trial's noise, which does not depend on the method. Trial 0 is the observations."""
    return zlib.crc32(task.name.encode()), seed, trial


def method_seed(task: Task, seed: int) -> int:
    """The seed that a method is given for its own random choices."""
    return zlib.crc32(repr(noise_seed(task, seed)).encode()) >> 2


def run_campaign(
    task: Task, method: Method, seed: int, clock: Callable[[], float], *, informed: bool = False
) -> Run:
    """Draw the observations, run the trials, and score the recommendation.

    `clock` times the method alone, without the simulation. An `informed` method is given only the knobs that
    are true ancestors of the target.
    """
    simulator, budget = task.simulator, task.suite.trials
    history = simulator.observe(task.suite.observations, noise_seed(task, seed))
    optimiser = method(
        simulator.ancestral_problem if informed else simulator.problem, method_seed(task, seed)
    )
    trials = []
    for trial in range(budget):
        started = clock()
        choice = optimiser.propose(history, budget - trial)
        trials.append(_score(task, choice, clock() - started))
        history = tell(
            history, choice.setting, simulator.measure(choice.setting, noise_seed(task, seed, trial + 1))
        )
    run = _conclude(task, optimiser, history, tuple(trials), clock)
    if task.confounded_knob is None:
        return run
    rows = slice(task.suite.observations, None)
    experiments = replace(history, values=history.values[rows], was_set=history.was_set[rows])
    return replace(run, trials_only=_conclude(task, optimiser, experiments, run.trials, clock))


def _conclude(
    task: Task, optimiser: Optimiser, history: History, trials: tuple[Step, ...], clock: Callable[[], float]
) -> Run:
    """Score what the method recommends and believes, given `history`."""
    started = clock()
    choice = optimiser.conclude(history)
    final = _score(task, choice, clock() - started)
    ends: tuple[Step, ...] = ()
    if task.confounded_knob and choice.forecast:
        knob = task.simulator.problem.knob(task.confounded_knob)
        settings = ({knob.name: knob.low}, {knob.name: knob.high})
        ends = tuple(_score(task, Choice(setting, choice.forecast(setting)), 0.0) for setting in settings)
    return Run(trials, final, None if choice.parents is None else pmap(choice.parents), ends=ends)


def _score(task: Task, choice: Choice, seconds: float) -> Step:
    if not _allowed(task.simulator.problem, choice.setting):
        raise RunError(
            f"A method chose {dict(choice.setting)} on {task.name}, which its problem does not allow."
        )
    return Step(pmap(choice.setting), task.simulator.value(choice.setting), choice.interval, seconds)


def _allowed(problem: Problem, setting: Setting) -> bool:
    least = len(problem.knobs) if problem.designed else 0
    if not least <= len(setting) <= problem.set_size or not set(setting) <= set(problem.knob_names):
        return False
    pairs = ((problem.knob(name), value) for name, value in setting.items())
    return all(
        value in knob.choices if knob.choices else knob.low <= float(value) <= knob.high
        for knob, value in pairs
    )
