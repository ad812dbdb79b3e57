"""Loading the files that `--plugin` names. Nothing else ever runs a plugin; docs/plugins.md describes them.

A part is handed on as a `_Part`, which holds the file's text and not the function. So it is equal for equal
text, differs once the file is edited, and can be sent to a worker process.
"""

import hashlib
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Any

from pyrsistent import PMap, pmap

from cbo_cli.storage.files import read_bytes
from core.errors import InputError
from core.learning.config import TrainConfig
from core.learning.plugins import NO_PLUGINS, Origin, Plugins
from core.policy.architectures import NETWORKS, HaikuNetwork
from core.rewards.registry import FINAL, REWARDS, Reward

_MAX_BYTES = 2**24
_KINDS = ("reward", "network", "algorithm")
_NAME = re.compile(r"[A-Za-z][\w-]*")
_METRICS = ("loss", "grad_norm", "entropy", "kl")


@dataclass(frozen=True)
class _File:
    path: str
    sha256: str
    source: bytes = field(repr=False, compare=False)

    @contextmanager
    def running(self, subject: str) -> Iterator[None]:
        """Run the user's code with its prints on stderr, and report what it raises with its own line."""
        try:
            with redirect_stdout(sys.stderr):
                yield
        except _PluginError:
            raise  # An algorithm calls the network, whose fault is not the algorithm's.
        except (Exception, SystemExit) as error:
            lines = [
                at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == self.path
            ]
            place = f" at line {lines[-1]}" if lines else ""
            what = str(error).strip().partition("\n")[0].rstrip(".")
            raise _PluginError(f"{subject} raised {type(error).__name__}{place}: {what}. Mend it.") from error


class _PluginError(InputError):
    """A fault in a plugin, with a message that already names it."""


@cache
def _tables(file: _File) -> dict[str, Mapping[str, Any]]:
    """Run the file, once in each process, and return its dict of each kind of part."""
    module = ModuleType(f"cbo_plugin_{file.sha256[:16]}")
    module.__file__ = file.path
    sys.modules[module.__name__] = module  # Dataclasses look their module up there.
    with file.running(f"The plugin {file.path}"):
        exec(compile(file.source, file.path, "exec"), vars(module))
    tables = {kind: getattr(module, _table_name(kind), {}) for kind in _KINDS}
    for kind, table in tables.items():
        if not isinstance(table, Mapping):
            raise InputError(
                f"{_table_name(kind)} in the plugin {file.path} is a {type(table).__name__}. "
                f"Make it a dict from names to {kind}s."
            )
    if not any(tables.values()):
        raise InputError(
            f"The plugin {file.path} adds nothing. Define REWARDS, NETWORKS or ALGORITHMS in it."
        )
    return tables


def _table_name(kind: str) -> str:
    return f"{kind.upper()}S"


@dataclass(frozen=True)
class _Part:
    """An entry in one of a plugin's dicts."""

    file: _File
    kind: str
    name: str

    def __str__(self) -> str:
        return f"The {self.kind} {self.name} of the plugin {self.file.path}"

    @property
    def entry(self) -> Any:
        return _tables(self.file)[self.kind][self.name]

    def refuse(self, fault: str) -> _PluginError:
        return _PluginError(f"{self} {fault}")

    def __call__(self, given: Any) -> Any:
        """Apply a reward to its candidates, or a network to its state, for a number for each candidate."""
        import jax
        import jax.numpy as jnp
        import numpy as np

        function = self.entry.function if isinstance(self.entry, Reward) else self.entry
        with self.file.running(str(self)):
            result = function(given)
        count = len(given.sets)
        is_array = isinstance(result, jax.Array | np.ndarray)
        if not is_array or result.shape != (count,) or result.dtype.kind not in "biuf":
            seen = f"{result.dtype} of shape {result.shape}" if is_array else f"a {type(result).__name__}"
            raise self.refuse(
                f"returned {seen} for {count} candidates. Return one number for each, of shape ({count},)."
            )
        return jnp.asarray(result, jnp.float32)


@dataclass(frozen=True)
class _Method:
    """One of the functions of a plugin's algorithm."""

    part: _Part
    name: str

    def __call__(self, *arguments: Any) -> Any:
        import jax
        import jax.numpy as jnp

        from core.learning.types import Learner

        def layout(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: (jnp.shape(leaf), jnp.result_type(leaf)), tree)

        with self.part.file.running(str(self.part)):
            result = getattr(self.part.entry, self.name)(*arguments)
            if self.name == "init" and not isinstance(result, Learner):
                raise self.part.refuse("must return a Learner from `init`.")
            if self.name == "update":
                if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                    raise self.part.refuse("must return a Learner and a dict of metrics from `update`.")
                if layout(result[0]) != layout(arguments[2]):
                    raise self.part.refuse("changed the Learner's shapes or types in `update`. Keep them.")
                names = dict.fromkeys([*_METRICS, *result[1]])
                if bad := [name for name in names if name not in result[1] or jnp.ndim(result[1][name])]:
                    raise self.part.refuse(f"must give one number for each of the metrics {', '.join(bad)}.")
        return result


def _reward(part: _Part) -> Reward:
    given = part.entry if isinstance(part.entry, Reward) else Reward(part.entry)
    if not callable(given.function):
        raise part.refuse("is not a function. Give one from the candidates to their rewards.")
    if not all(isinstance(factor, int | float) and 0 <= factor < float("inf") for factor in given[1:]):
        raise part.refuse("has a weight or a factor that is not a finite number, 0 or more.")
    return given._replace(function=part)


def _network(part: _Part) -> HaikuNetwork:
    if not callable(part.entry):
        raise part.refuse("is not a function. Give one from the state to a logit for each candidate.")
    return HaikuNetwork(part)


def _algorithm(part: _Part) -> Any:
    from core.learning.types import Algorithm

    given = part.entry
    if not isinstance(given, Algorithm):
        raise part.refuse("is not a core.learning.types.Algorithm. Give Algorithm(init, update).")
    if not given.groups or set(given.groups) - set(Algorithm._field_defaults["groups"]):
        raise part.refuse("must have a tuple of interventions, campaigns or both as its `groups`.")
    if unknown := {*given.defaults, *given.options} - TrainConfig().settings().keys():
        raise part.refuse(
            f"names the unknown settings {', '.join(sorted(unknown))} in `defaults` or `options`."
        )
    return given._replace(
        init=_Method(part, "init"),
        update=_Method(part, "update"),
        actors=_Method(part, "actors"),
        groups=tuple(given.groups),
        defaults=pmap(given.defaults),
        options=tuple(given.options),
    )


def _read(path: Path) -> _File:
    if not path.is_file():
        raise InputError(f"--plugin: there is no file {path}. Check the path.")
    source = read_bytes(path, _MAX_BYTES)
    return _File(str(path), hashlib.sha256(source).hexdigest(), source)


def _is_built_in(part: _Part) -> bool:
    if part.kind == "algorithm":
        return part.name in NO_PLUGINS.every_algorithm()
    return part.name in ((*REWARDS, FINAL) if part.kind == "reward" else NETWORKS)


def load_plugins(paths: Sequence[str | PathLike[str]] | Plugins | None) -> Plugins:
    """Run each file, and return the parts that they define. A file that is given twice counts once.

    Plugins that are already loaded pass through, so that a long command never meets a later edit.
    """
    if isinstance(paths, Plugins):
        return paths
    paths = [paths] if isinstance(paths, str | PathLike) else paths
    parts: dict[str, _Part] = {}
    for file in {file.sha256: file for file in (_read(Path(path)) for path in paths or ())}.values():
        for kind, table in _tables(file).items():
            for name in table:
                part, key = _Part(file, kind, name), f"{kind} {name}"
                if not (isinstance(name, str) and _NAME.fullmatch(name)):
                    raise part.refuse("needs a name that is a letter and then letters, digits, _ or -.")
                if _is_built_in(part):
                    raise part.refuse(f"has the name of a built-in {kind}. Rename it.")
                if key in parts:
                    raise part.refuse(f"has the name of one in {parts[key].file.path}. Rename one of them.")
                parts[key] = part

    def built(kind: str, build: Callable[[_Part], Any]) -> PMap[str, Any]:
        return pmap({part.name: build(part) for part in parts.values() if part.kind == kind})

    origins = pmap({key: Origin(part.file.path, part.file.sha256) for key, part in parts.items()})
    return Plugins(
        built("reward", _reward), built("network", _network), built("algorithm", _algorithm), origins
    )
