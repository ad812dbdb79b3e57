"""Reading a run's settings from TOML files and flags, and writing them back.

The keys are `system`, and the fields of `TrainConfig` and `Safeguards`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import tomli_w
from pyrsistent import pmap

from cbo_cli.problems.problem_file import read_system, system_to_toml
from cbo_cli.storage.plugin_files import load_plugins
from cbo_cli.storage.toml_file import Number, Switch, Table, Text, Whole, expect, read_toml, validate, wanted
from core.errors import InputError
from core.learning.config import Safeguards, TrainConfig
from core.learning.plugins import Plugins
from core.rewards.weights import Weights, parse_weights
from core.systems.builtin import BUILTIN
from core.systems.system import System

if TYPE_CHECKING:
    from core.simulation.course import Course

VERSION = 1
CONFIG = "config.toml"
# A family's forecasts do most of the work, so a few short campaigns only adjust the shipped network to them.
_FAMILY = pmap({"loop": "served", "rounds": 1, "campaigns": 24, "trials": 24})
_FAMILY_WEIGHTS = pmap({"structure": 0.01, "parent": 0.0, "exploration": 0.0})
_FROM_SHIPPED = pmap({"start": "pretrained", "steps": 150, "learning_rate": 5e-4})
_SystemName = Annotated[str, wanted("a name or a file in quotes", "Each `system`")]
_SYSTEMS = Annotated[str | tuple[_SystemName, ...], wanted("a list of built-in names and files")]


@dataclass(frozen=True)
class Recipe:
    """All that a user asks of a training run."""

    config: TrainConfig = field(default_factory=TrainConfig)
    systems: tuple[System, ...] = ()
    safeguards: Safeguards = field(default_factory=Safeguards)

    @property
    def family(self) -> System | None:
        """The family that the policy is for: the only system of a served run, if it has parameters."""
        return self.systems[0] if self.config.loop == "served" and _is_family(self.systems) else None

    def course(self) -> "Course":
        """Return the course of the given systems, or else of the curriculum."""
        from core.simulation.course import curriculum_course, system_course

        return system_course(self.systems) if self.systems else curriculum_course(self.config.seed)


_Weight = Annotated[Number, wanted("a number", "`{name}` in [weights]")]
# The schema of a setting, by the Python type of its current value.
_KINDS: dict[type, Any] = {
    bool: Switch,
    int: Whole,
    float: Number,
    str: Text,
    Weights: Annotated[str | dict[str, _Weight], wanted("a [weights] table")],
}


def configure(base: Recipe, flags: Mapping[str, Any], *, choose_loop: bool = False) -> Recipe:
    """Apply the file in `flags["config"]` to `base`, and then the other flags. None means not given.

    The files in `flags["plugin"]` are loaded first, so that the settings may name their parts. With
    `choose_loop`, the defaults are those that suit the systems.
    """
    from core.learning import presets, rehearsal  # Here, because they import JAX.

    if flags.get("plugin"):
        base = replace(base, config=base.config.with_plugins(load_plugins(flags["plugin"])))
    changes, usual = requested(base, flags), base.config
    if choose_loop and (defaults := _suited(usual, changes)):
        base = replace(base, config=presets.configure(usual, defaults))
        changes = requested(base, flags)  # Again, because --weights changes only those that it names.
    config = presets.configure(base.config, changes_to(base.config, changes))
    suited = presets.suited_safeguards(usual, config)
    safeguards = replace(base.safeguards, **suited | changes_to(base.safeguards, changes))
    rehearsal.rehearse(config)
    return Recipe(config, changes.get("system", base.systems), safeguards)


def _is_family(systems: Sequence[System]) -> bool:
    return len(systems) == 1 and bool(systems[0].parameters)


def _suited(usual: TrainConfig, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults for systems that need the served loop, unless another loop is asked for."""
    from core.systems.compiled import beyond_simulation

    systems = changes.get("system", ())
    if changes.get("loop", "served") != "served":
        return {}
    if not _is_family(systems):
        return {"loop": "served"} if any(beyond_simulation(system.problem) for system in systems) else {}
    weights = usual.weights.changed(_FAMILY_WEIGHTS)
    shipped = changes.get("network", usual.network) == usual.network and changes.get("start") != ""
    fewest = max(min(usual.fewest_trials, changes.get("trials", usual.fewest_trials)), 1)
    return {**_FAMILY, "weights": weights, "fewest_trials": fewest, **(_FROM_SHIPPED if shipped else {})}


def stored_recipe(flags: Mapping[str, Any], components: Iterable[str], plugins: Plugins) -> Recipe:
    """Rebuild a run's recipe. It keeps its reward `components`, whatever `plugins` add."""
    weights = Weights({name: 0 for name in components if name in plugins.rewards})
    return configure(Recipe(TrainConfig(weights=weights, plugins=plugins)), flags)


def configure_compiled(base: Recipe, flags: Mapping[str, Any]) -> Recipe:
    """Do `configure` for a command that trains many policies, and refuse the slow served loop."""
    recipe = configure(base, flags)
    if recipe.config.loop != "compiled":
        raise InputError(
            "Only `cbo train` and `cbo ablate` run the served loop. Give a config without `loop`, "
            "or judge a finished run with `cbo evaluate`."
        )
    return recipe


def requested(base: Recipe, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that the file and the flags give, with their types checked and systems read."""
    given = {name: value for name, value in flags.items() if value is not None and name != "plugin"}
    current = settings_of(base)
    from_file = _read(given.pop("config"), current) if "config" in given else {}
    return from_file | _checked(given, current | from_file, Path())


def settings_of(recipe: Recipe) -> dict[str, Any]:
    """Return every setting, by its key in a config file."""
    config = recipe.config.settings() | {"weights": recipe.config.weights}
    return {"system": recipe.systems, **config, **vars(recipe.safeguards)}


def changes_to(settings: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `changes` that are fields of the dataclass `settings`."""
    return {name: value for name, value in changes.items() if name in vars(settings)}


def config_to_toml(
    config: TrainConfig, safeguards: Safeguards | None = None, *, system_files: Sequence[str] = ()
) -> str:
    """Write a config file with every setting of `config`, and of any `safeguards`."""
    document: dict[str, Any] = {"version": VERSION} | ({"system": system_files} if system_files else {})
    return tomli_w.dumps(document | config.settings() | (vars(safeguards) if safeguards else {}))


def config_files(
    config: TrainConfig, systems: Sequence[System], safeguards: Safeguards | None = None
) -> dict[str, str]:
    """Return the text of a config file, and of a copy of each system that it names, by file name."""
    files = {f"system-{at}.toml": system_to_toml(system) for at, system in enumerate(systems, 1)}
    return files | {CONFIG: config_to_toml(config, safeguards, system_files=list(files))}


def _read(path: Path, current: Mapping[str, Any]) -> dict[str, Any]:
    """Read and check a config file. The paths of its system files are relative to its own folder."""
    document = read_toml(path)
    try:
        version = expect(document.pop("version", VERSION), (int,), "`version`", "a whole number")
        if version != VERSION:
            raise InputError(f"The file has version {version}, but this cbo reads {VERSION}. Upgrade cbo.")
        return _checked(document, current, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _checked(changes: Mapping[str, Any], current: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    keys = [
        (name, _SYSTEMS if name == "system" else _KINDS[type(value)], msgspec.UNSET)
        for name, value in current.items()
    ]
    valid = validate(changes, msgspec.defstruct("ConfigFile", keys, bases=(Table,)))  # type: ignore[type-var]
    return {name: _value(name, getattr(valid, name), current[name], folder) for name in changes}


def _value(name: str, given: Any, current: Any, folder: Path) -> Any:
    if name == "system":
        return _systems((given,) if isinstance(given, str) else given, folder)
    return _weights(given, current) if isinstance(current, Weights) else type(current)(given)


def _weights(given: str | Mapping[str, float], current: Weights) -> Weights:
    try:
        return parse_weights(given, current) if isinstance(given, str) else current.changed(given)
    except InputError as error:
        raise InputError(
            f"{'weights (--weights)' if isinstance(given, str) else '[weights]'}: {error}"
        ) from error


def _systems(names: Sequence[str], folder: Path) -> tuple[System, ...]:
    return tuple(read_system(name if name in BUILTIN else _located(name, folder)) for name in names)


def _located(name: str, folder: Path) -> str:
    """Resolve a system file's path.

    In the current folder it stays as typed, or `./toy` would become `toy`.
    """
    return name if folder == Path() else str(folder / name)
