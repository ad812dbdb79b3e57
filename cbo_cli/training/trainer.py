"""The training loop: it takes steps, logs their metrics, saves checkpoints and rolls back after a NaN."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import haiku as hk
import jax
import numpy as np

from cbo_cli.problems.problem_file import system_to_toml
from cbo_cli.storage.checkpoint_file import Checkpoint, Header, family_record
from cbo_cli.storage.migration import RUNNING_CAMPAIGNS
from cbo_cli.storage.trees import named, restored
from cbo_cli.training.config_file import Recipe
from cbo_cli.training.directory import RunDirectory
from cbo_cli.training.monitor import Monitor
from core.learning import training
from core.learning.engine import Running, Step
from core.learning.sharding import to_host
from core.learning.training import DivergedError, TrainState
from core.simulation import SIMULATOR_VERSION
from core.simulation.course import Course
from validation.improvement import HeldOut

MOST_ROLLBACKS = 3
RATE_CUT = 0.1
HELD_OUT = "held_out_"  # begins the name of a metric that only some steps have


class Progress(NamedTuple):
    """The state of a run, and the message of each rollback so far."""

    state: TrainState
    rollbacks: tuple[str, ...] = ()


def _finite_params(state: TrainState) -> hk.Params:
    params = to_host(state.carry.learner.params)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise DivergedError(
            f"At step {state.step}, the update made the parameters NaN or infinite. Lower the learning rate."
        )
    return params


def snapshot(recipe: Recipe, progress: Progress) -> Checkpoint:
    """Make a checkpoint of a run's progress. Raise `DivergedError` if its parameters are not finite."""
    config, state = recipe.config, progress.state
    _finite_params(state)
    header = Header(
        step=state.step,
        steps=config.steps,
        network=config.network,
        input_format=config.edition,
        simulator_version=SIMULATOR_VERSION,
        knows_aims=config.final_weight > 0,
        rollbacks=progress.rollbacks,
        config=config.settings(),
        systems=tuple(map(system_to_toml, recipe.systems)),
        plugins=config.plugin_parts,
        family=family_record(recipe.family) if recipe.family else None,
    )
    # A finished run leaves out its half-played campaigns, which are most of the bytes.
    return Checkpoint(header, named(_with_campaigns(state, None) if state.step == config.steps else state))


def restore(recipe: Recipe, course: Course, checkpoint: Checkpoint) -> Progress:
    """Rebuild a run's progress from a checkpoint.

    If that holds no half-played campaigns, fresh ones start.
    """
    config, step = recipe.config, checkpoint.header.step
    template = training.begin(config, course, np.ones(len(config.weights.channels), np.float32))._replace(
        step=step, carry=training.untrained(config, course, course.stage_at(max(step - 1, 0), config.steps))
    )
    if any(name.startswith(RUNNING_CAMPAIGNS) for name in checkpoint.arrays):
        state = restored(template, checkpoint)
    else:
        state = _with_campaigns(restored(_with_campaigns(template, None), checkpoint), template.carry.running)
    return Progress(state, checkpoint.header.rollbacks)


def _with_campaigns(state: TrainState, running: Running | None) -> TrainState:
    return state._replace(carry=state.carry._replace(running=running))


class BaseTrainer(ABC):
    """The metrics, checkpoints and rollbacks that the compiled and the served loop share."""

    recipe: Recipe
    directory: RunDirectory | None  # None in a process that does not write
    warn: Callable[[str], object]
    monitor: Monitor | None  # None for a run that nobody watches

    @abstractmethod
    def held_out(self, params: hk.Params) -> dict[str, float]:
        """Return the policy's mean scores on systems that training never meets, the same ones each time."""

    @abstractmethod
    def advance(self, state: TrainState) -> tuple[TrainState, dict[str, float]]:
        """Take one step, and return the new state and its metrics."""

    def finish(
        self, saved: Progress, on_step: Callable[[Mapping[str, float]], object], until: int | None = None
    ) -> Progress:
        """Train from the checkpoint `saved` to the end, or to a checkpoint at the step `until`."""
        while saved.state.step < (last := until or self.recipe.config.steps):
            try:
                saved = self.save(self._stretch(saved, on_step, last))
            except DivergedError as error:
                saved = self._roll_back(saved, error)
        return saved

    def _stretch(
        self, start: Progress, on_step: Callable[[Mapping[str, float]], object], last: int
    ) -> Progress:
        """Take the steps up to the next checkpoint."""
        every, state = self.recipe.safeguards.checkpoint_every, start.state
        end = min((state.step // every + 1) * every, last)
        while state.step < end:
            state, metrics = self.advance(state)
            if self._held_out_due(state.step):
                scores = self.held_out(_finite_params(state))
                metrics |= {f"{HELD_OUT}{name}": score for name, score in scores.items()}
            if self.directory:
                self.directory.metrics.append(metrics)
            if self.monitor:
                self.monitor.record(metrics)
            on_step(metrics)
        return start._replace(state=state)

    def _held_out_due(self, step: int) -> bool:
        safeguards = self.recipe.safeguards
        due = step in (1, self.recipe.config.steps) or step % safeguards.held_out_every == 0
        return due and safeguards.held_out > 0 and self.monitor is not None

    def save(self, progress: Progress) -> Progress:
        progress = progress._replace(state=to_host(progress.state))
        checkpoint = snapshot(self.recipe, progress)
        if self.directory:
            self.directory.save(checkpoint)
        return progress

    def _roll_back(self, saved: Progress, error: DivergedError) -> Progress:
        state, count = saved.state, len(saved.rollbacks) + 1
        kept = f"The checkpoint of step {state.step} is kept"
        if not self.recipe.safeguards.rollback:
            raise DivergedError(f"{error} {kept}; --resume --rollback retries it at a lower rate.") from error
        if count > MOST_ROLLBACKS:
            raise DivergedError(f"{error} {MOST_ROLLBACKS} rollbacks did not help. {kept}.") from error
        state = state._replace(rate_factor=state.rate_factor * RATE_CUT)
        rate = self.recipe.config.learning_rate * state.rate_factor
        message = (
            f"Rollback {count} of at most {MOST_ROLLBACKS}: returned to step {state.step} "
            f"with the learning rate lowered to {rate:g}. {error}"
        )
        self.warn(message)
        saved = self.save(Progress(state, (*saved.rollbacks, message)))
        if self.directory:
            self.directory.metrics.rewind(state.step)
        if self.monitor:
            self.monitor.replay()
        return saved


@dataclass(frozen=True)
class Trainer(BaseTrainer):
    """The trainer of the compiled loop."""

    recipe: Recipe
    course: Course
    step: Step  # stands in for `engine.step`
    directory: RunDirectory | None
    warn: Callable[[str], object]
    monitor: Monitor | None = None

    @cached_property
    def _held_out(self) -> HeldOut:
        return HeldOut.of(self.recipe.config, self.course, self.recipe.safeguards.held_out)

    def held_out(self, params: hk.Params) -> dict[str, float]:
        return self._held_out.scores(params)

    def begin(self) -> Progress:
        """Calibrate the rewards and save step 0, so that there is always a checkpoint to return to."""
        config = self.recipe.config
        units = training.calibrate(config, self.course, self.step)
        return self.save(Progress(training.begin(config, self.course, units)))

    def advance(self, state: TrainState) -> tuple[TrainState, dict[str, float]]:
        return training.advance(self.recipe.config, self.course, state, self.step)[:2]
