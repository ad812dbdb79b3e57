"""How JAX compiles, and where compiled code is kept between commands."""

import os
import re
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from cbo_cli.terminal.output import note, warn

_CACHE_FAULT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)': ")


def cache_directory() -> Path:
    """Return the per-user cache folder, which `CBO_CACHE_DIR` overrides."""
    return Path(os.environ.get("CBO_CACHE_DIR") or user_cache_path("cbo"))


def tune_compiler() -> None:
    """Make XLA's CPU compiler about five times faster on our many small kernels, at no cost in run time.

    Flags already in `XLA_FLAGS` win. XLA aborts on a flag that it does not know, so the short-lived ones are
    passed only to the version that is known to have them.
    """
    flags = ["--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer"]
    if version("jaxlib").startswith("0.10."):
        flags += ["--xla_cpu_use_fusion_emitters=false", "--xla_cpu_experimental_ynn_fusion_type="]
    given = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = " ".join(
        [*(f for f in flags if f.partition("=")[0] not in given), given]
    ).strip()


def enable_compilation_cache() -> bool:
    """Turn on JAX's persistent cache, or warn and return False. Call it before anything is compiled.

    It starts no backend, so `jax.distributed.initialize` may follow it.
    """
    import jax

    tune_compiler()
    directory = cache_directory() / "jax"
    try:
        # Private, because JAX runs the code that it finds here.
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        warn(
            f"Cannot write to the cache {directory} ({error.strerror}), so every run compiles afresh. "
            "Set CBO_CACHE_DIR to a writable folder."
        )
        return False
    jax.config.update("jax_compilation_cache_dir", str(directory))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    _repair_on_warning(directory)
    return True


@dataclass(frozen=True)
class _CacheRepair:
    """A `warnings.showwarning` that acts on JAX's reports of a faulty cache, and passes other warnings on.

    JAX writes an entry in place and never replaces one, so a kill or a full disk leaves it truncated for
    good. Its warning is the only public sign of that, and comes before the program is compiled and stored
    again, so deleting the entry then repairs the cache.
    """

    directory: Path
    show: Callable[..., None]

    def __call__(self, message: Warning | str, *details: Any, **named: Any) -> None:
        fault = _CACHE_FAULT.match(str(message))
        if fault is None:
            self.show(message, *details, **named)
        elif fault[1] == "reading":
            self._forget(fault[2])
        else:
            warn(
                f"Cannot add to the cache {self.directory}, so later runs compile afresh. "
                "Check that its disk has room, or set CBO_CACHE_DIR to another folder."
            )

    def _forget(self, program: str) -> None:
        """Delete all the entries of `program`, since the warning may not say which one is damaged."""
        try:
            for entry in self.directory.iterdir():
                if entry.name.startswith(f"{program}-"):
                    entry.unlink(missing_ok=True)
        except OSError as error:
            warn(f"Cannot remove a damaged entry of the cache ({error.strerror}). Delete {self.directory}.")
        else:
            note("Replacing a damaged entry of the compilation cache.")


def _repair_on_warning(directory: Path) -> None:
    show = warnings.showwarning
    warnings.showwarning = _CacheRepair(directory, show.show if isinstance(show, _CacheRepair) else show)
    warnings.filterwarnings("always", _CACHE_FAULT.pattern)
