"""What a policy that was trained on a family of systems sees: that family's forecasts, fitted to the log.

They depend on the knobs' values by name, so they say where the optimum tends to lie before anything has been
measured. They choose the experiments and the setting to adopt. The forecasts of those rest on the log alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.acquisition.measured import row_points, rows_in_context
from core.arrays import log_sum_exp, subsample
from core.belief.posterior import Belief
from core.errors import InputError, RunError
from core.priors import Effort
from core.problem import Problem
from core.space.sampling import random_points
from core.systems.discrepancy import ALIKE, UNLIKE, Correction, Measurements, draw_members
from core.systems.ensemble import Ensemble
from core.systems.system import System

_MEMBERS = 64  # posterior draws
_REFERENCE_POINTS = 64  # random settings, over which an output's mean and standard deviation are taken
_NOISE_DRAWS = 16  # that an expected value is averaged over
_SIMULATED_OBSERVATIONS = 256
_MOST_EXPERIMENTS, _MOST_OBSERVATIONS = 128, 2048
_MOST_DEGREE = 4  # of each knob's curve in the summary of the observations
_LEAST_NOISE = 0.02  # in standard deviations of the output, since a simulator may have none
_FEATURES = 192  # random Fourier features of the discrepancy
_LENGTH_SCALE = 0.25  # of the discrepancy, as a share of a knob's range
_EFFORT = Effort(rounds=8, gradient_rounds=6, neighbours=15, draws=128)


def check_knobs(family: System, problem: Problem) -> None:
    """Refuse a problem whose target or knobs are not those of the family."""
    known, remedy = family.problem, "Train on a system file for this problem, or leave out --policy."
    if problem.target != known.target or set(problem.knob_names) != set(known.knob_names):
        raise InputError(
            f"The policy was trained on a family with the target {known.target!r} and the knobs "
            f"{', '.join(sorted(known.knob_names))}, but this problem has the target {problem.target!r} and "
            f"the knobs {', '.join(sorted(problem.knob_names))}. {remedy}"
        )
    for knob in problem.knobs:
        own = known.knob(knob.name)
        if knob.categorical or own.categorical:
            if not (knob.categorical and set(knob.choices) <= set(own.choices)):
                had = ", ".join(map(repr, own.choices)) if own.categorical else "a number"
                raise InputError(f"The policy was trained with {knob.name!r} only as {had}. {remedy}")
        elif knob.low < own.low or knob.high > own.high:
            raise InputError(
                f"The policy was trained with {knob.name!r} from {own.low:g} to {own.high:g}, but here it "
                f"runs from {knob.low:g} to {knob.high:g}. Narrow that range, or train on a wider one."
            )


@dataclass(frozen=True, eq=False)
class _Simulator:
    """The family in the terms of one campaign: its points, its labels and its outputs."""

    family: System
    belief: Belief

    @cached_property
    def columns(self) -> list[int]:
        """The columns of the outputs that the family has."""
        return [at for at in self.belief.outputs if self.belief.names[at] in self.family.variables]

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.family, _NOISE_DRAWS)

    @cached_property
    def prior(self) -> NDArray:
        return np.random.default_rng(0).standard_normal((_MEMBERS, self.ensemble.dimensions))

    @cached_property
    def reference(self) -> NDArray:
        return random_points(self.belief.space, _REFERENCE_POINTS, np.random.default_rng(0))

    @cached_property
    def units(self) -> tuple[NDArray, NDArray, NDArray]:
        """Each output's mean and standard deviation over random settings, and the share that is noise."""
        rows = np.ma.masked_invalid(self._rows(self.prior, self.held(self.reference)))
        centre, scale = rows.mean((1, 2, 3)), np.sqrt(rows.var((2, 3)).mean(1))
        scale = np.where(scale.filled(0) > 0, scale, 1.0)
        noise = np.hypot(np.sqrt(rows.var(3).mean((1, 2))).filled(0) / scale, _LEAST_NOISE)
        return centre.filled(0), scale, noise

    def numbers(self, name: str, values: NDArray) -> NDArray:
        """Convert a column of the history to what the equations hold. An unknown label becomes -1."""
        if (labels := self.family.labels.get(name)) is None:
            return values
        indices = [labels.index(x) if x in labels else -1 for x in self.belief.history.levels[name]]
        return np.array([*indices, np.nan])[np.nan_to_num(values, nan=-1).round().astype(int)]

    def held(self, points: NDArray) -> dict[str, NDArray]:
        space = self.belief.space
        values = space.encoding.numbers(np.where(space.ordered, points.clip(0, 1), points))
        return {knob.name: self.numbers(knob.name, x) for knob, x in zip(space.knobs, values.T, strict=True)}

    def _rows(self, members: NDArray, held: Mapping[str, NDArray]) -> NDArray:
        solved = self.ensemble.rows(members, held)
        shape = (len(members), len(next(iter(held.values()))), _NOISE_DRAWS)
        return np.array([np.broadcast_to(solved[self.belief.names[at]], shape) for at in self.columns])

    def expected(self, members: NDArray, held: Mapping[str, NDArray]) -> NDArray:
        """Return standardised expected values `[outputs, members, settings]`."""
        centre, scale, _ = self.units
        return (self._rows(members, held).mean(3) - centre[:, None, None]) / scale[:, None, None]

    def variances(self, held: Mapping[str, NDArray]) -> NDArray:
        """Return the standardised variance `[outputs, settings]` of a run, or NaN outside the domain."""
        with np.errstate(all="ignore"):
            variances = np.ma.masked_invalid(self._rows(self.prior, held).var(3)).mean(1).filled(np.nan)
        return variances / self.units[1][:, None] ** 2 + _LEAST_NOISE**2

    def features(self, points: NDArray) -> NDArray:
        """Return features whose products are a kernel: half of all the knobs jointly, half of each alone."""
        space, generator = self.belief.space, np.random.default_rng(0)
        count, each = len(space.knobs), np.arange(_FEATURES)
        phases = np.tile(generator.uniform(0, 2 * np.pi, _FEATURES), (len(points), 1))
        for at, (knob, column) in enumerate(zip(space.knobs, points.T, strict=True)):
            labels = len(self.belief.history.levels.get(knob.name, ()))
            share = np.where(each % 2, count**-0.5, each // 2 % count == at)
            slopes, unset, *of_labels = generator.normal(0, share / _LENGTH_SCALE, (2 + labels, _FEATURES))
            known = np.nan_to_num(column)
            moved = np.array(of_labels)[known.round().astype(int)] if labels else np.outer(known, slopes)
            phases += np.where(np.isnan(column)[:, None], unset, moved)
        return np.cos(phases) * np.sqrt(2 / _FEATURES)


@dataclass(frozen=True, eq=False)
class _Observations:
    """The observed rows of an output, summarised by its regression on the knobs.

    A member is judged by the same regression on its own simulated observations (indirect inference;
    Gourieroux, Monfort and Renault 1993). So a hidden cause that the family knows of misleads nobody.
    """

    observer: Ensemble
    name: str
    knobs: Mapping[str, NDArray]
    values: NDArray

    def _basis(self, knobs: Mapping[str, NDArray]) -> Iterator[NDArray]:
        degree = min(len(self.values) // (4 * len(self.knobs)), _MOST_DEGREE)
        yield np.ones((1, 1))
        for name, seen in self.knobs.items() if degree else ():
            if name in self.observer.family.labels:
                yield from (1.0 * (knobs[name] == label) for label in np.unique(seen))
            elif np.ptp(seen):
                score = np.tanh((knobs[name] - seen.mean()) / (2 * seen.std()))
                yield from np.multiply.accumulate([score] * degree)

    def _design(self, knobs: Mapping[str, NDArray], rows: int) -> NDArray:
        return np.stack(np.broadcast_arrays(np.ones((1, rows)), *self._basis(knobs))[1:], -1)

    @cached_property
    def _orthonormal(self) -> tuple[NDArray, NDArray]:
        """Return the rows' design with orthonormal columns, and the matrix that makes it so."""
        design, sizes, axes = np.linalg.svd(
            self._design(self.knobs, len(self.values))[0], full_matrices=False
        )
        kept, root = sizes > 1e-3 * sizes[0], len(design) ** 0.5
        return design[:, kept] * root, axes[kept].T / sizes[kept] * root

    def summary(self, least_variance: float) -> tuple[NDArray, NDArray, float]:
        """Return the coefficients, what an offset of 1 adds to them, and their error beside a member's."""
        design, count = self._orthonormal[0], len(self.values)
        coefficients = self.values @ design / count
        freedom = max(count - len(coefficients), 0)
        variance = (np.square(self.values - design @ coefficients).sum() + least_variance) / (freedom + 1)
        return coefficients, design.mean(0), float(variance * (1 / count + 1 / _SIMULATED_OBSERVATIONS))

    def simulated(self, members: NDArray, centre: float, scale: float) -> NDArray:
        """Return the coefficients `[members or 1, features]` in the members' own observations."""
        rows = self.observer.rows(members, {})
        knobs = {name: np.nan_to_num(rows[name][:, 0]) for name in self.knobs}
        design = self._design(knobs, _SIMULATED_OBSERVATIONS) @ self._orthonormal[1]
        gram = design.mT @ design + np.eye(design.shape[2]) / 10
        values = (rows[self.name][:, 0] - centre) / scale + np.zeros(_SIMULATED_OBSERVATIONS)
        return np.vecdot(np.linalg.inv(gram), values[:, None] @ design)


@dataclass(frozen=True, eq=False)
class _Evidence:
    """The log's measurements of one output, and the same as any member would give them.

    They are the experiments, and then the coefficients of the observations.
    """

    simulator: _Simulator
    output: int  # its place among the simulator's outputs
    held: Mapping[str, NDArray]  # what each experiment set
    observations: _Observations | None
    sds: NDArray  # of the measurements' noise
    measurements: Measurements

    @np.errstate(all="ignore")
    def simulated(self, members: NDArray) -> NDArray:
        """Return the members' values `[members, measurements]`, on the scale of `measurements`."""
        values = self.simulator.expected(members, self.held)[self.output]
        if self.observations:
            centre, scale, _ = (each[self.output] for each in self.simulator.units)
            summary = self.observations.simulated(members, centre, scale)
            values = np.hstack([values, summary + np.zeros((len(members), 1))])
        return values / self.sds

    def log_likelihood(self, members: NDArray) -> NDArray:
        return log_sum_exp(self.measurements.log_joint(self.simulated(members)), 1)


def _evidence(simulator: _Simulator, output: int) -> _Evidence:
    """Gather the rows of the current context that measured an output, and that the family can simulate."""
    belief, family, at = simulator.belief, simulator.family, simulator.columns[output]
    history, (centre, scale, noise) = belief.history, (each[output] for each in simulator.units)
    names = [name for name in history.names if name in family.variables]
    columns = {name: simulator.numbers(name, history.values[:, history.names.index(name)]) for name in names}
    known = np.all([columns[name] != -1 for name in family.labels], 0) & belief.data.measured[:, at]
    rows, z = rows_in_context(belief), (history.values[:, at] - centre) / scale
    rows = rows[known[rows]]
    experimental = history.was_set[rows].any(1)
    runs, seen = rows[experimental][-_MOST_EXPERIMENTS:], rows[~experimental]

    def held_in(runs: NDArray) -> dict[str, NDArray]:
        was_set = dict(zip(history.names, history.was_set[runs].T, strict=True))
        return {name: np.where(was_set[name], column[runs], np.nan) for name, column in columns.items()}

    variances = simulator.variances(held_in(runs))[output] + (history.cell_errors()[runs, at] / scale) ** 2
    runs, variances = runs[~np.isnan(variances)], variances[~np.isnan(variances)]
    values, unit, features = z[runs], np.ones(len(runs)), simulator.features(row_points(belief, runs))
    knobs, observations = family.problem.knob_names, None
    if len(seen := subsample(seen[~np.isnan([columns[x][seen] for x in knobs]).any(0)], _MOST_OBSERVATIONS)):
        observer = Ensemble(family, _SIMULATED_OBSERVATIONS)
        observations = _Observations(
            observer, history.names[at], {x: columns[x][seen] for x in knobs}, z[seen]
        )
        coefficients, constant, variance = observations.summary(noise**2)
        values, unit, count = np.r_[values, coefficients], np.r_[unit, constant], len(coefficients)
        variances = np.r_[variances, np.full(count, variance)]
        # Observations have a discrepancy of their own, since they may be confounded in other ways.
        features = np.pad(features, (0, count))
        features[-count:, -count:] = np.eye(count) / np.sqrt(count)
    sds = np.sqrt(variances)
    measurements = Measurements(values / sds, unit / sds, features / sds[:, None], ALIKE)
    return _Evidence(simulator, output, held_in(runs), observations, sds, measurements)


def _log_likelihood(evidence: Sequence[_Evidence], members: NDArray) -> NDArray:
    return np.sum([each.log_likelihood(members) for each in evidence], 0)


@dataclass(frozen=True, eq=False)
class _Forecasts:
    """A `Surrogate` of the fitted members. Its graph is the log's, with the family's edges added."""

    simulator: _Simulator
    members: NDArray
    corrections: tuple[Correction, ...]
    effort = _EFFORT

    def __getattr__(self, name: str) -> Any:
        return getattr(self.simulator.belief.surrogate, name)

    @cached_property
    def edges(self) -> NDArray:
        family, belief = self.simulator.family, self.simulator.belief
        parents = [list(family.parents(name)) if name in family.variables else [] for name in belief.names]
        return np.maximum(belief.surrogate.edges, np.transpose([np.isin(belief.names, x) for x in parents]))

    @cached_property
    def ancestors(self) -> NDArray:
        belief = self.simulator.belief
        causes = self.simulator.family.ancestors(belief.problem.outputs)
        return np.maximum(belief.surrogate.ancestors, np.isin(belief.names, list(causes)))

    @cached_property
    def noise(self) -> float:
        return float(self.simulator.units[2][0] * np.median(self.corrections[0].noise))

    @cached_property
    def baseline(self) -> NDArray:
        reference = self.simulator.reference
        usual = reference if self.simulator.belief.problem.designed else np.nan * reference[:1]
        return self.draws(usual)[0].mean(0)

    def draws(self, points: NDArray, generator: np.random.Generator | None = None) -> NDArray:
        simulator, belief = self.simulator, self.simulator.belief
        features, found = simulator.features(points), {}
        with np.errstate(all="ignore"):
            expected = simulator.expected(self.members, simulator.held(points))
        for at, values, (gain, offset, weights, _) in zip(
            simulator.columns, expected, self.corrections, strict=True
        ):
            if not (valid := np.isfinite(values)).any(0).all():
                raise RunError(
                    f"The policy's family gave NaN or infinity for {belief.names[at]!r}. Keep its equations "
                    "within their functions' domains, and train again."
                )
            # A rare member's parameters may leave a function's domain. It then follows the others.
            filled = np.where(valid, values, values.mean(0, where=valid))
            found[at] = gain * filled.T + offset + features @ weights[:, :_FEATURES].T
        if len(found) < len(belief.outputs):
            own = belief.surrogate.draws(points, generator)
            found = (
                dict(zip(belief.outputs, own[..., np.arange(_MEMBERS) % own.shape[2]], strict=True)) | found
            )
        return np.array([found[at] for at in belief.outputs])


class _FamilyBelief(Belief):
    def unmeasured(self, column: int) -> bool:
        forecasts: Any = self.surrogate
        return column not in forecasts.simulator.columns and super().unmeasured(column)


def family_belief(belief: Belief, family: System, generator: np.random.Generator) -> Belief | None:
    """Return the belief with the family's forecasts, or None if the rows probably contradict it."""
    simulator = _Simulator(family, belief)
    evidence = [_evidence(simulator, output) for output in range(len(simulator.columns))]
    members, alike = draw_members(
        partial(_log_likelihood, evidence), simulator.ensemble.dimensions, generator
    )
    unlike = [replace(x, measurements=replace(x.measurements, fidelities=UNLIKE)) for x in evidence]
    if alike < draw_members(partial(_log_likelihood, unlike), simulator.ensemble.dimensions, generator)[1]:
        return None
    members = members[:_MEMBERS]
    corrections = tuple(each.measurements.correction(each.simulated(members), generator) for each in evidence)
    # Runs that all lie near the optimum vary little, so the outputs are standardised by the family instead.
    data, at = belief.data, simulator.columns
    centre, scale, z = data.centre.copy(), data.scale.copy(), data.z.copy()
    centre[at], scale[at], _ = simulator.units
    z[:, at] = (data.centre[at] + data.scale[at] * z[:, at] - centre[at]) / scale[at]
    # The family knows what lies beyond the observations, so no run is spent on looking there.
    priors = replace(data.priors, decision=replace(data.priors.decision, telling_sd=np.inf))
    fields: dict[str, Any] = {name: getattr(belief, name) for name in Belief.__dataclass_fields__}
    fields["data"] = replace(data, z=z, centre=centre, scale=scale, priors=priors)
    fields["surrogate"] = _Forecasts(simulator, members, corrections)
    return _FamilyBelief(**fields)
