"""The `cbo` command and the Python API: `from cbo_cli import Study`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cbo_cli.study import Study
    from core.errors import InputError, RunError

__all__ = ["InputError", "RunError", "Study"]

_HOMES = {"Study": "cbo_cli.study", "InputError": "core.errors", "RunError": "core.errors"}


def _load(module: str, name: str) -> Any:
    try:
        return getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("core."):
            raise
        raise ImportError(
            f"{import_module('core').__file__} hides the package `core` that cbo needs. Rename it, or use "
            "`cbo optimize --simulator`, which keeps the two apart."
        ) from error


def __getattr__(name: str) -> Any:
    """Import on first use, so that `cbo --help` does not wait for NumPy."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _load(_HOMES[name], name)
