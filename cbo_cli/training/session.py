"""One invocation of `cbo train`, new or resumed, on one process or several.

Every check that can refuse the run is made before anything on disk is changed.
"""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import jax

from cbo_cli.host import command_line
from cbo_cli.problems.problem_file import system_from_toml, system_to_toml
from cbo_cli.processes import usable_cores
from cbo_cli.storage import checkpoint_file
from cbo_cli.storage.checkpoint_file import Checkpoint, edited_plugins
from cbo_cli.storage.files import exclusive
from cbo_cli.storage.plugin_files import load_plugins
from cbo_cli.terminal.output import note, progress, warn
from cbo_cli.training.classifier.llm import classifying_step
from cbo_cli.training.cluster import Cluster, joined
from cbo_cli.training.config_file import Recipe, changes_to, configure, requested, settings_of, stored_recipe
from cbo_cli.training.directory import RunDirectory
from cbo_cli.training.monitor import Monitor, require_tensorboard
from cbo_cli.training.trainer import HELD_OUT, Progress, Trainer, restore
from core.errors import InputError, RunError
from core.learning import sharding
from core.simulation import SIMULATOR_VERSION
from core.simulation.course import Course
from validation.health import Alarm


@dataclass(frozen=True)
class Start:
    """The settings of a run, and the checkpoint to resume from if there is one."""

    recipe: Recipe
    checkpoint: Checkpoint | None = None


def choose_folder(out: Path | None, resume: bool) -> Path:
    if out is None and resume:
        raise InputError("--resume needs to know which run to finish. Add --out DIR.")
    return out or Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")


def read_start(directory: RunDirectory, flags: Mapping[str, Any]) -> Start:
    """Read where a run left off. The flags may repeat its settings, and may change only its safeguards."""
    checkpoint, plugins = directory.last_checkpoint(), load_plugins(flags.get("plugin"))
    if checkpoint and (edited := edited_plugins(checkpoint, plugins, checkpoint.header.plugins)):
        raise InputError(
            f"The plugin {', '.join(edited)} has changed since the run in {directory.path} began. "
            "Undo the edit, or train again into a new folder."
        )
    recipe = _amended(directory.recipe(checkpoint, plugins), flags, f"The run in {directory.path}")
    if changed := directory.changed_libraries():
        warn(f"Since this run began, {', '.join(changed)}. It may not end exactly as it would have.")
    if checkpoint and recipe.config.loop == "compiled":
        header = checkpoint.header
        if header.step < header.steps and header.simulator_version != SIMULATOR_VERSION:
            warn(
                "This run began with another version of the simulator. It keeps its weights, optimiser and "
                "metrics, but its half-played campaigns start again, so it will not end as it would have."
            )
    return Start(recipe, checkpoint)


def _check_folder(path: Path, resume: bool) -> None:
    if resume and not path.is_dir():
        raise InputError(f"There is no run to resume in {path}. Check --out, or drop --resume to start it.")
    if not resume and os.path.lexists(path):
        raise InputError(f"{path} already exists. Add --resume to finish that run, or choose another --out.")


def share_start(cluster: Cluster, start: Start | None, flags: Mapping[str, Any]) -> Start:
    """Send process 0's settings and checkpoint to the others, which need no access to its disk."""
    settings, checkpoint = b"", b""
    if start:
        systems = [system_to_toml(system) for system in start.recipe.systems]
        settings = json.dumps(
            [
                start.recipe.config.settings() | asdict(start.recipe.safeguards),
                systems,
                _digests(start.recipe),
            ]
        ).encode()
        checkpoint = checkpoint_file.encode(start.checkpoint) if start.checkpoint else b""
    values, systems, digests = json.loads(cluster.gather(settings)[0])
    checkpoint = cluster.gather(checkpoint)[0]
    with cluster.together():
        recipe = stored_recipe(values, values["weights"], load_plugins(flags.get("plugin")))
        recipe = replace(recipe, systems=tuple(map(system_from_toml, systems)))
        if _digests(recipe) != digests:
            raise InputError(
                "Process 0 has another version of a plugin. Give every process the same --plugin."
            )
        _amended(recipe, flags, "Process 0")
    return start or Start(
        recipe, checkpoint_file.decode(checkpoint, "The checkpoint") if checkpoint else None
    )


def _digests(recipe: Recipe) -> dict[str, str]:
    return {part: origin.sha256 for part, origin in recipe.config.plugin_parts.items()}


def _amended(recipe: Recipe, flags: Mapping[str, Any], owner: str) -> Recipe:
    """Apply the flags' safeguards to `recipe`, and refuse a flag that would change any other setting."""
    changes, current = requested(recipe, flags), settings_of(recipe)
    for name, value in changes.items():
        if value != current[name] and name not in vars(recipe.safeguards):
            flag = f"--{name.replace('_', '-')}"
            difference = "other systems" if name == "system" else f"{name} {current[name]}, not {value}"
            raise InputError(f"{owner} has {difference}. Drop or correct {flag}, or start a new run.")
    return replace(recipe, safeguards=replace(recipe.safeguards, **changes_to(recipe.safeguards, changes)))


@dataclass(frozen=True)
class Request:
    out: Path
    resume: bool
    flags: Mapping[str, Any]
    cluster: Cluster
    variable_shards: int | None
    jobs: int | None = None
    tensorboard: bool = False


@dataclass(frozen=True)
class Finished:
    recipe: Recipe
    course: Course | None  # None in the served loop
    progress: Progress
    resumed_from: int | None
    mesh: Mapping[str, int]
    alarms: tuple[Alarm, ...]


@contextmanager
def trained(request: Request) -> Iterator[Finished]:
    """Train to the end. The run's folder stays locked while the caller adds its results."""
    fresh = None if request.resume else Start(configure(Recipe(), request.flags, choose_loop=True))
    with ExitStack() as locks:
        with joined(request.cluster):
            start = _find_start(request, fresh, locks)
            finished = (_served if start.recipe.config.loop == "served" else _compiled)(request, start, locks)
        yield finished


def _compiled(request: Request, start: Start, locks: ExitStack) -> Finished:
    cluster, recipe = request.cluster, start.recipe
    with cluster.together():
        if request.jobs is not None:
            raise InputError("--jobs does nothing in the compiled loop. Leave it out, or add --loop served.")
        course = recipe.course()
        mesh = sharding.mesh_of(jax.devices(), recipe.config.batch_size, request.variable_shards)
        step = sharding.step_on(mesh)
        if recipe.config.classifier == "llm":
            step = locks.enter_context(classifying_step(recipe, mesh.size, warn))
        saved = restore(recipe, course, start.checkpoint) if start.checkpoint else None
        done = saved.state.step if saved else 0
        directory = _open_folder(request, recipe, done, locks) if cluster.writes else None
    note(f"{'Resuming' if start.checkpoint else 'Training'} {request.out} on {_devices(mesh)}.")
    monitor = Monitor(directory, warn, request.tensorboard)
    with _interruptions(request.out, recipe), closing(monitor):
        end = _train(Trainer(recipe, course, step, directory, warn, monitor), saved)
    return Finished(recipe, course, end, done if request.resume else None, dict(mesh.shape), monitor.alarms)


def _served(request: Request, start: Start, locks: ExitStack) -> Finished:
    """Train on the served loop. The processes divide the campaigns, and all make the same updates."""
    from cbo_cli.training.served.collector import Collector
    from cbo_cli.training.served.rounds import ServedTrainer, starting_point, train_in_rounds

    cluster, recipe, jobs = request.cluster, start.recipe, request.jobs or usable_cores()
    saved = starting_point(recipe, start.checkpoint, cluster)
    with cluster.together():
        if request.variable_shards is not None:
            raise InputError("--variable-shards does nothing in the served loop. Leave it out.")
        directory = _open_folder(request, recipe, saved.state.step, locks) if cluster.writes else None
    verb = "Resuming" if start.checkpoint else "Training"
    note(f"{verb} {request.out} on the served loop with --jobs {jobs}.")
    if len(recipe.systems) > 1 and any(system.parameters for system in recipe.systems):
        warn("A policy learns where a family's optimum lies only if that file is its one --system.")
    monitor = Monitor(directory, warn, request.tensorboard)
    with _interruptions(request.out, recipe), closing(monitor):
        trainer = ServedTrainer(recipe, directory, warn, monitor, jobs)
        end = train_in_rounds(trainer, Collector(recipe, request.out, cluster, jobs), trainer.save(saved))
    resumed_from = saved.state.step if request.resume else None
    return Finished(recipe, None, end, resumed_from, {"states": 1, "variables": 1}, monitor.alarms)


def _find_start(request: Request, fresh: Start | None, locks: ExitStack) -> Start:
    cluster, start = request.cluster, None
    with cluster.together():
        if cluster.writes:
            _check_folder(request.out, request.resume)
            if request.tensorboard:
                require_tensorboard()
            if request.resume:
                locks.enter_context(exclusive(request.out))
            start = fresh or read_start(RunDirectory(request.out), request.flags)
    return start if start and cluster.size == 1 else share_start(cluster, start, request.flags)


def _open_folder(request: Request, recipe: Recipe, done: int, locks: ExitStack) -> RunDirectory:
    """Create the run's folder, or cut its metrics back to step `done`. This is the first write to disk."""
    directory = RunDirectory(request.out)
    if request.resume:
        directory.metrics.rewind(done)
        directory.remove_drafts()
    else:
        locks.enter_context(exclusive(request.out))
        _check_folder(request.out, resume=False)  # Another command may have made it since the first check.
        directory.create(recipe)
    return directory


def _train(trainer: Trainer, saved: Progress | None) -> Progress:
    if saved is None:
        note("Compiling, and measuring the scale of the rewards.")
        saved = trainer.begin()
    warn(*saved.rollbacks)
    shown, held_out = saved.state.step, ""
    with progress("Training", trainer.recipe.config.steps, shown) as advance:

        def show(metrics: Mapping[str, float]) -> None:
            nonlocal shown, held_out
            lesson = trainer.course.lessons[int(metrics["stage"]) - 1].name
            if (regret := metrics.get(f"{HELD_OUT}regret_during")) is not None:
                held_out = f", held-out regret {regret:.3f}"
            advance(metrics["step"] - shown, f"{lesson} systems, reward {metrics['reward']:.3f}{held_out}")
            shown = int(metrics["step"])

        return trainer.finish(saved, show)


@contextmanager
def _interruptions(out: Path, recipe: Recipe) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        again = command_line(out, *recipe.config.plugin_flags)
        note(f"`cbo train --out {again} --resume` goes on from the last checkpoint.")
        raise
    except jax.errors.JaxRuntimeError as error:
        if "out of memory" not in str(error).lower():
            raise
        raise RunError("Out of memory. Lower --batch-size or --group-size, or use more devices.") from error


def _devices(mesh: jax.sharding.Mesh) -> str:
    kind = mesh.devices.flat[0].device_kind
    split = " x ".join(f"{count} over {axis}" for axis, count in mesh.shape.items())
    return f"one {kind} device" if mesh.size == 1 else f"{mesh.size} {kind} devices ({split})"
