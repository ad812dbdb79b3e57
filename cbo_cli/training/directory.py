"""A run's folder: its config, metrics and checkpoint. A writer must hold `files.exclusive` on it."""

import json
import platform
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import haiku as hk

from cbo_cli.problems.problem_file import system_from_toml
from cbo_cli.storage import checkpoint_file, files
from cbo_cli.storage.checkpoint_file import Checkpoint, edited_plugins, params_of, read_checkpoint
from cbo_cli.storage.files import rename, write_atomically
from cbo_cli.storage.stored_policies import edit_warning
from cbo_cli.storage.toml_file import read_toml
from cbo_cli.terminal.output import plain_data, warn
from cbo_cli.training.config_file import CONFIG, Recipe, config_files, stored_recipe
from core.arrays import Array
from core.errors import InputError, RunError
from core.learning.plugins import NO_PLUGINS, Plugins

CURVE, SUMMARY = "learning_curve.png", "summary.json"

_ENVIRONMENT, _METRICS = "environment.json", "metrics.jsonl"
_LIBRARIES = ("cbo", "jax", "jaxlib", "dm-haiku", "optax", "numpy")
_JSON_VERSION = 1


@dataclass(frozen=True)
class MetricsLog:
    """The file `metrics.jsonl`, which has one JSON object for each step."""

    path: Path

    def append(self, metrics: Mapping[str, float]) -> None:
        try:
            with self.path.open("ab") as stream:
                stream.write(f"{json.dumps(plain_data(metrics), allow_nan=False)}\n".encode())
        except OSError as error:
            raise RunError(
                f"Cannot write {self.path}: {error.strerror}. Check that the disk has room."
            ) from error

    def sync(self) -> None:
        with self.path.open("ab") as stream:
            files.sync(stream.fileno())

    def rows(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as stream:
            yield from map(json.loads, stream)

    def rewind(self, steps: int) -> None:
        """Keep only the first `steps` lines, since the steps after them are about to be redone."""
        with self.path.open("r+b") as stream:
            for step in range(1, steps + 1):
                if _step_of(stream.readline()) != step:
                    raise InputError(
                        f"{self.path}, line {step}: the metrics of step {step} are missing or damaged. "
                        "Restore the file from a copy, or train again into a new folder."
                    )
            stream.truncate(stream.tell())


def _step_of(line: bytes) -> int | None:
    try:
        return json.loads(line)["step"] if line.endswith(b"\n") else None
    except (ValueError, KeyError, TypeError):
        return None


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @property
    def metrics(self) -> MetricsLog:
        return MetricsLog(self.path / _METRICS)

    @property
    def checkpoint_path(self) -> Path:
        return self.path / checkpoint_file.FILE_NAME

    def create(self, recipe: Recipe) -> None:
        """Build the folder under a temporary name and rename it, so that it never lacks its config."""
        draft = RunDirectory(self.path.with_name(f".{self.path.name}.draft"))
        if draft.path.exists():
            shutil.rmtree(draft.path)
        draft.path.mkdir()
        try:
            texts = config_files(recipe.config, recipe.systems, recipe.safeguards)
            for name, text in (texts | {_METRICS: ""}).items():
                write_atomically(draft.path / name, text.encode())
            draft.write_json(_ENVIRONMENT, {"seed": recipe.config.seed, "versions": _versions()})
            rename(draft.path, self.path)
        finally:
            if draft.path.exists():
                shutil.rmtree(draft.path)

    def recipe(self, checkpoint: Checkpoint | None = None, plugins: Plugins = NO_PLUGINS) -> Recipe:
        """Read the run's settings, and check that they are those that `checkpoint` was trained with."""
        if not (self.path / CONFIG).is_file():
            raise InputError(f"{self.path} holds no {CONFIG}. Give a folder that `cbo train` wrote.")
        if checkpoint is not None:
            edited_plugins(checkpoint, plugins, checkpoint.header.plugins)  # It names any that is missing.
        weights = read_toml(self.path / CONFIG).get("weights")
        recipe = stored_recipe(
            {"config": self.path / CONFIG}, weights if isinstance(weights, dict) else (), plugins
        )
        if checkpoint is not None:
            header = checkpoint.header
            recipe = replace(recipe, config=replace(recipe.config, edition=header.input_format))
            now = recipe.config.settings()
            changed = [name for name, value in header.config.items() if now.get(name) != value]
            if recipe.systems != tuple(map(system_from_toml, header.systems)):
                changed.append("system")
            if changed:
                raise InputError(
                    f"{self.path / CONFIG} disagrees with {checkpoint.source} about {', '.join(changed)}. "
                    "Undo the edit, or train again into a new folder."
                )
        return recipe

    def last_checkpoint(self) -> Checkpoint | None:
        return checkpoint_file.read_checkpoint(self.path) if self.checkpoint_path.exists() else None

    def save(self, checkpoint: Checkpoint) -> None:
        """Write the checkpoint, after syncing the metrics so that it is never ahead of them."""
        self.metrics.sync()
        write_atomically(self.checkpoint_path, checkpoint_file.encode(checkpoint))

    def write_json(self, name: str, document: Mapping[str, Any]) -> None:
        text = json.dumps({"version": _JSON_VERSION, **document}, indent=2, allow_nan=False)
        write_atomically(self.path / name, f"{text}\n".encode())

    def changed_libraries(self) -> list[str]:
        """Describe each library whose version has changed since the run began."""
        path = self.path / _ENVIRONMENT
        try:
            then = dict(json.loads(path.read_bytes())["versions"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Restore it from a copy, or train again.") from error
        return [
            f"{name} {then.get(name)} is now {now}"
            for name, now in _versions().items()
            if then.get(name) != now
        ]

    def remove_drafts(self) -> None:
        """Clear away the half-written files of a process that was killed."""
        for name in (checkpoint_file.FILE_NAME, CURVE, SUMMARY):
            for draft in self.path.glob(f".{name}.*.tmp"):
                draft.unlink()


def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}


@dataclass(frozen=True, eq=False)
class Run:
    """A stored run, as the commands that judge one need it."""

    recipe: Recipe
    step: int  # of the last checkpoint, which is less than `recipe.config.steps` until the run has finished
    params: hk.Params
    units: Array


def load_run(folder: Path, plugins: Plugins = NO_PLUGINS) -> Run:
    checkpoint = read_checkpoint(folder)
    recipe = RunDirectory(folder).recipe(checkpoint, plugins)
    for file in edited_plugins(checkpoint, plugins, checkpoint.header.plugins):
        warn(edit_warning(file, str(folder)))
    return Run(recipe, checkpoint.header.step, params_of(checkpoint, plugins), checkpoint.arrays["units"])
