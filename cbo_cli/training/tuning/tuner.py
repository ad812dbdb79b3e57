"""The search of `cbo tune`, and the config that it writes.

Trials are stored in an Optuna study on disk, so a killed search loses at most the one in progress.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import StorageInternalError
from optuna.trial import TrialState
from sqlalchemy.exc import DatabaseError

from cbo_cli.problems.problem_file import system_to_toml
from cbo_cli.storage.files import exclusive, write_atomically
from cbo_cli.terminal.output import progress, warn
from cbo_cli.training.config_file import CONFIG, Recipe, config_files
from cbo_cli.training.tuning.racing import race
from core.errors import InputError, RunError
from core.learning.config import TrainConfig
from core.simulation.course import Course
from validation.ablation import runs
from validation.algorithms import comparison, tuning
from validation.verdicts import Report

VERSION = 1
FILE_NAME = "study.db"

_RANDOM_TRIALS = 6

Space = Mapping[str, optuna.distributions.BaseDistribution]


@dataclass(frozen=True)
class Trial:
    number: int
    settings: Mapping[str, Any]
    gain: float | None  # None if training diverged


def space_of(ranges: Mapping[str, tuple[Any, Any, bool]], group_sizes: Sequence[int]) -> Space:
    numeric = {
        name: (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high, log=log)
        for name, (low, high, log) in ranges.items()
    }
    return numeric | {"group_size": CategoricalDistribution(group_sizes)}


@dataclass(frozen=True)
class Search:
    """An open study, with the space that it searches."""

    study: optuna.Study
    space: Space
    seed: int

    def trials(self) -> list[Trial]:
        return [Trial(trial.number, trial.params, trial.value) for trial in self.study.trials]

    def propose(self) -> dict[str, Any]:
        """Propose settings from the seed and the finished trials alone, so a resume changes nothing."""
        finished = self.study.trials
        sampler = optuna.samplers.TPESampler(
            seed=(self.seed * 100_003 + len(finished)) % 2**32, n_startup_trials=_RANDOM_TRIALS
        )
        scratch = optuna.create_study(direction="maximize", sampler=sampler)
        scratch.add_trials(finished)
        return scratch.ask(dict(self.space)).params

    def record(self, settings: Mapping[str, Any], gain: float | None) -> None:
        state = TrialState.FAIL if gain is None else TrialState.COMPLETE
        trial = optuna.trial.create_trial(
            state=state, value=gain, params=dict(settings), distributions=dict(self.space)
        )
        try:
            self.study.add_trial(trial)
        except StorageInternalError as error:
            raise RunError(
                "Cannot save a trial. Check that the disk has room, then run the command again."
            ) from error


@contextmanager
def opened(folder: Path, space: Space, seed: int, terms: Mapping[str, Any]) -> Iterator[Search]:
    """Start or resume the study in `folder`.

    `terms` holds, as JSON data, the settings that must not change.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    path = folder / FILE_NAME
    with exclusive(folder):
        if folder.exists() and not path.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds other files and no {FILE_NAME}. Choose another --out.")
        folder.mkdir(exist_ok=True)
        try:
            storage = _storage(path)
            study = optuna.create_study(
                storage=storage, study_name="cbo", direction="maximize", load_if_exists=True
            )
        except (DatabaseError, StorageInternalError) as error:
            raise InputError(f"{path} is damaged or cannot be written. Choose another --out.") from error
        try:
            _agree(study, {"version": VERSION, **terms}, path)
            yield Search(study, space, seed)
        finally:
            storage.remove_session()
            storage.engine.dispose()


def _storage(path: Path) -> optuna.storages.RDBStorage:
    """Open the database. Its path stays out of the URL, which versions of SQLAlchemy escape differently."""
    connect = partial(sqlite3.connect, path.resolve(), check_same_thread=False)
    return optuna.storages.RDBStorage(f"sqlite:///{FILE_NAME}", engine_kwargs={"creator": connect})


def _agree(study: optuna.Study, terms: Mapping[str, Any], path: Path) -> None:
    if "terms" not in study.user_attrs:
        study.set_user_attr("terms", terms)
    stored = study.user_attrs["terms"]
    if changed := [name for name, value in stored.items() if terms.get(name) != value]:
        raise InputError(
            f"The study in {path} was started with another {', '.join(changed)}. "
            "Give the same settings to resume it, or choose another --out."
        )


@dataclass(frozen=True)
class Tuner:
    recipe: Recipe
    courses: Callable[[int], Course]
    unseen: int

    @property
    def budget(self) -> int:
        """The number of simulated interventions that each trial may spend."""
        return self.recipe.config.steps * runs.step_size(self.recipe.config)

    def terms(self, variables: int | None, group_sizes: Sequence[int]) -> dict[str, Any]:
        own: dict[str, Any] = {
            "variables": variables,
            "unseen": self.unseen,
            "group_size choices": list(group_sizes),
        }
        own |= {
            f"{part} (its plugin)": origin.sha256 for part, origin in self.recipe.config.plugin_parts.items()
        }
        return (
            self.recipe.config.settings() | own | {"system": list(map(system_to_toml, self.recipe.systems))}
        )

    def search(self, search: Search, count: int) -> Trial:
        """Bring the study to `count` trials, all on the same systems and noise, and return the best."""
        start, done = self.recipe.config, len(search.trials())
        if done < count:
            with progress("Searching", count, done) as advance:
                track = comparison.track_of(start, self.courses(start.seed), self.unseen)
                for number in range(done, count):
                    settings = search.propose()
                    run = runs.train(tuning.candidate(start, settings), track, self.budget)
                    if run.fault:
                        warn(f"Trial {number} diverged and is left out. {run.fault}")
                    search.record(settings, None if run.fault else float(run.gains[-1]))
                    advance(status=f"gain {run.gains[-1]:.3f}")
        finished = [trial for trial in search.trials() if trial.gain is not None]
        if not finished:
            raise RunError("Every trial diverged. Check the systems' equations and the reward weights.")
        return max(finished, key=lambda trial: trial.gain or 0.0)

    def confirm(self, winner: TrainConfig, seeds: int) -> Report:
        """Train the winner and the starting settings on fresh seeds, and compare them."""
        start = self.recipe.config
        fresh = range(start.seed + 1, start.seed + 1 + seeds)
        arms = {"winner": winner, "start": start}
        done = race(
            "Confirming",
            start,
            arms,
            self.courses,
            seeds=fresh,
            budget=self.budget,
            unseen=self.unseen,
        )
        return tuning.confirm(done["winner"], done["start"])

    def write(self, winner: TrainConfig, folder: Path) -> Path:
        """Write the winner's config for `cbo train --config`, with copies of the systems that it names."""
        for name, text in config_files(winner, self.recipe.systems).items():
            write_atomically(folder / name, text.encode())
        return folder / CONFIG
