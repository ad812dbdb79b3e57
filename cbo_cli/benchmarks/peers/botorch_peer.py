"""BoTorch as a peer on systems and on tables: its default SingleTaskGP on the knobs, with qLogNEI."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction, PosteriorMean
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.exceptions.warnings import BotorchWarning
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from botorch.optim.fit import fit_gpytorch_mll_scipy
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood
from linear_operator.utils.warnings import NumericalWarning
from numpy.typing import NDArray
from scipy import stats

from core.history import History
from core.problem import Knob, Problem, Setting, Value
from validation.regret.campaign import Choice
from validation.regret.tables.protocol import Row
from validation.regret.tables.replay import TableProblem

INITIAL_POINTS = 5
TABLE_SAMPLES = 128


@dataclass(frozen=True)
class Effort:
    """How much work a decision gets. With `refit_steps`, a fit starts from the last one and stops early."""

    refit_steps: int | None
    samples: int
    points_a_knob: int
    restarts: int
    climb_steps: int


ECONOMICAL = Effort(refit_steps=10, samples=64, points_a_knob=64, restarts=6, climb_steps=15)
STOCK = Effort(refit_steps=None, samples=512, points_a_knob=512, restarts=10, climb_steps=200)


class Box:
    """Continuous knobs, scaled to the unit cube.

    Where only some knobs may be set, one that is left alone is entered at its observed mean.
    """

    def __init__(self, problem: Problem, observed: NDArray) -> None:
        self._names = problem.knob_names
        self._low, self._high = np.array([[knob.low, knob.high] for knob in problem.knobs], float).T
        self._rest = self._scale(observed.mean(0)) if len(observed) else np.full(len(self._names), 0.5)
        self._sets = list(combinations(range(len(self._names)), problem.set_size))

    def encode(self, values: NDArray, was_set: NDArray) -> NDArray:
        return np.where(was_set | ~was_set.any(1, keepdims=True), self._scale(values), self._rest)

    def initial(self, seed: int, number: int) -> Setting:
        points = torch.quasirandom.SobolEngine(len(self._names), scramble=True, seed=seed).draw(number + 1)
        return self._setting(points[-1], self._sets[number % len(self._sets)])

    def maximise(self, score: AcquisitionFunction, effort: Effort, spent: NDArray | None = None) -> Setting:
        """The best point of any allowed set. Outcomes are noisy, so `spent` points may be tried again."""
        found = [(*self._climb(score, effort, free), free) for free in self._sets]
        point, _, free = max(found, key=lambda entry: float(entry[1]))
        return self._setting(point[0], free)

    def _climb(
        self, score: AcquisitionFunction, effort: Effort, free: tuple[int, ...]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        resting = {index: float(value) for index, value in enumerate(self._rest) if index not in free}
        return optimize_acqf(
            score,
            torch.tensor([[0.0, 1.0]] * len(self._names), dtype=torch.float64).T,
            q=1,
            num_restarts=effort.restarts,
            raw_samples=min(effort.points_a_knob * len(free), 512),
            fixed_features=resting or None,
            options={"maxiter": effort.climb_steps},
            retry_on_optimization_warning=False,
        )

    def _scale(self, values: NDArray) -> NDArray:
        return (values - self._low) / (self._high - self._low)

    def _setting(self, point: torch.Tensor, free: tuple[int, ...]) -> Setting:
        values = (self._low + point.numpy() * (self._high - self._low)).clip(self._low, self._high)
        return {self._names[index]: float(values[index]) for index in free}


class Grid:
    """Knobs with choices, which are one-hot encoded if they are labels. Every combination is scored."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        codes = [range(len(knob.choices)) if knob.categorical else knob.choices for knob in problem.knobs]
        self._settings = list(product(*(knob.choices for knob in problem.knobs)))
        values = np.array(list(product(*codes)), float)
        self._points = self.encode(values, np.ones(values.shape, bool))

    def encode(self, values: NDArray, was_set: NDArray) -> NDArray:
        columns = [
            np.eye(len(knob.choices))[column.astype(int)]
            if knob.categorical
            else (column - knob.low) / (knob.high - knob.low or 1.0)
            for knob, column in zip(self._problem.knobs, values.T, strict=True)
        ]
        return np.column_stack(columns)

    def initial(self, seed: int, number: int) -> Setting:
        order = np.random.default_rng(seed).permutation(len(self._settings))
        return self._setting(order[number % len(order)])

    def maximise(self, score: AcquisitionFunction, effort: Effort, spent: NDArray | None = None) -> Setting:
        """The best combination outside the `spent` points, since a repeat would give the same result."""
        with torch.no_grad():
            scores = score(torch.from_numpy(self._points)[:, None]).numpy()
        if spent is not None:
            scores = np.where((self._points[:, None] == spent).all(-1).any(-1), -np.inf, scores)
        return self._setting(int(scores.argmax()))

    def _setting(self, index: int) -> Setting:
        return dict(zip(self._problem.knob_names, self._settings[index], strict=True))


class BoTorch:
    """BoTorch on a system. With `observations`, an observed row counts as a trial at the values seen."""

    def __init__(
        self, problem: Problem, seed: int, *, observations: bool, effort: Effort = ECONOMICAL
    ) -> None:
        self._problem, self._seed, self._observations, self._effort = problem, seed, observations, effort
        self._fitted: dict[str, torch.Tensor] = {}
        self._fully_fitted_rows = 0

    def propose(self, history: History, trials_left: int) -> Choice:
        space, inputs, outputs = self._data(history)
        if len(inputs) < INITIAL_POINTS:
            return Choice(space.initial(self._seed, len(inputs)))
        with seeded(self._seed + len(history)):
            afresh = len(inputs) >= 2 * self._fully_fitted_rows  # A fit to half the data is a poor start.
            model = self._fit(inputs, outputs, None if afresh else self._effort.refit_steps)
            sampler = SobolQMCNormalSampler(torch.Size([self._effort.samples]))
            score = qLogNoisyExpectedImprovement(model, torch.from_numpy(inputs), sampler=sampler)
            return self._choice(model, space, history, space.maximise(score, self._effort, inputs))

    def conclude(self, history: History) -> Choice:
        """The maximiser of the posterior mean, found at full effort."""
        space, inputs, outputs = self._data(history)
        with seeded(self._seed + len(history)):
            model = self._fit(inputs, outputs, None)
            return self._choice(model, space, history, space.maximise(PosteriorMean(model), STOCK))

    def _data(self, history: History) -> tuple[Box | Grid, NDArray, NDArray]:
        problem = self._problem
        columns = [history.names.index(name) for name in problem.knob_names]
        rows = history.was_set.any(1) | self._observations
        values, was_set = history.values[rows][:, columns], history.was_set[rows][:, columns]
        space = Grid(problem) if problem.knobs[0].choices else Box(problem, values[~was_set.any(1)])
        outputs = problem.sign * history.values[rows, history.names.index(problem.target)]
        return space, space.encode(values, was_set), outputs[:, None]

    def _fit(self, inputs: NDArray, outputs: NDArray, steps: int | None) -> SingleTaskGP:
        model = SingleTaskGP(torch.from_numpy(inputs), torch.from_numpy(outputs))
        options = None
        if steps is None:
            self._fully_fitted_rows = len(inputs)
        else:
            model.load_state_dict(self._fitted, strict=False)
            options = {"maxiter": steps}
        fit_gpytorch_mll_scipy(ExactMarginalLogLikelihood(model.likelihood, model).train(), options=options)
        self._fitted = {name: value.detach() for name, value in model.named_parameters()}
        return model.eval().requires_grad_(False)

    def _choice(self, model: SingleTaskGP, space: Box | Grid, history: History, setting: Setting) -> Choice:
        names = self._problem.knob_names
        values = np.array(
            [[history.encode(name, setting[name]) if name in setting else 0.0 for name in names]]
        )
        point = space.encode(values, np.array([[name in setting for name in names]]))
        posterior = model.posterior(torch.from_numpy(point))
        low, high = stats.norm.interval(
            0.9, self._problem.sign * posterior.mean.item(), posterior.variance.sqrt().item()
        )
        return Choice(setting, (float(low), float(high)))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and silence BoTorch's routine warnings about capped searches, added jitter and the like."""
    torch.set_num_threads(1)
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        torch.manual_seed(seed)
        for category in (BotorchWarning, NumericalWarning):
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings("ignore", "Optimization failed", RuntimeWarning)
        warnings.filterwarnings("ignore", "Sparse invariant checks", UserWarning)
        yield


class BoTorchRows:
    """BoTorch on a table, refitted for each batch. Labels are one-hot, and numbers are scaled to 0..1."""

    def __init__(self, table: TableProblem, seed: int) -> None:
        ((self._target, goal),) = table.goals
        self._sign, self._seed = 1.0 if goal == "maximize" else -1.0, seed
        columns = [_encode(knob, [row[knob.name] for row in table.candidates]) for knob in table.knobs]
        self._points = torch.from_numpy(np.column_stack(columns).astype(float))

    def choose(self, tried: Mapping[int, Row], count: int, trials_left: int) -> Sequence[int]:
        inputs = self._points[list(tried)]
        outputs = inputs.new_tensor([[self._sign * float(row[self._target])] for row in tried.values()])
        untried = np.setdiff1d(np.arange(len(self._points)), list(tried))
        with seeded(self._seed + len(tried)):
            model = SingleTaskGP(inputs, outputs)
            fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
            sampler = SobolQMCNormalSampler(torch.Size([TABLE_SAMPLES]))
            score = qLogNoisyExpectedImprovement(model, inputs, sampler=sampler)
            batch, _ = optimize_acqf_discrete(score, count, self._points[untried])
        return [int((self._points == point).all(1).nonzero()) for point in batch]


def _encode(knob: Knob, values: Sequence[Value]) -> NDArray:
    if knob.categorical:
        return np.array(values)[:, None] == np.array(knob.choices)
    return (np.array(values) - knob.low) / (knob.high - knob.low)
