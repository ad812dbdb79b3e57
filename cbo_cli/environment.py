"""Building the environment of `core.learning.environment` from the settings of `cbo train`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from cbo_cli.runtime import enable_compilation_cache
from cbo_cli.training.config_file import Recipe, configure_compiled
from cbo_cli.training.tuning.racing import courses_of
from core.errors import InputError
from core.learning.environment import Environment, environment_of
from validation.algorithms.settings import VARIABLES

_File = str | PathLike[str]


def make_environment(
    *,
    system: _File | Sequence[_File] = (),
    variables: int | None = None,
    plugins: Sequence[_File] = (),
    config: _File | None = None,
    weights: str | Mapping[str, float] | None = None,
    **settings: Any,
) -> Environment:
    """Return campaigns on the given systems, or else on random ones of 5 `variables`.

    The other arguments are those of `cbo train`, such as `trials=8`. Unless JAX already has a compilation
    cache, it is given this program's.
    """
    if variables is not None and not (isinstance(variables, int) and 3 <= variables <= 30):
        raise InputError(f"variables must be a whole number from 3 to 30, not {variables!r}.")
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        enable_compilation_cache()
    systems = [system] if isinstance(system, str | PathLike) else system
    flags = {
        "system": [str(each) for each in systems] or None,
        "plugin": plugins,
        "config": None if config is None else Path(config),
        "weights": dict(weights) if isinstance(weights, Mapping) else weights,
    }
    recipe = configure_compiled(Recipe(), settings | flags)
    course = courses_of(recipe, variables or (None if recipe.systems else VARIABLES))(recipe.config.seed)
    return environment_of(recipe.config, course)
