"""Where compiled code is kept between commands."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from cbo_cli.output import warn


def cache_directory() -> Path:
    """The per-user cache; `CBO_CACHE_DIR` moves it."""
    return Path(os.environ.get("CBO_CACHE_DIR") or user_cache_path("cbo"))


def enable_compilation_cache() -> bool:
    """Turn on JAX's persistent cache, or warn and return False. Call it before anything is compiled.

    It starts no backend, so `jax.distributed.initialize` may follow it.
    """
    import jax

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
    return True
