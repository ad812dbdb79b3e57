"""Fixtures for the whole suite."""

import gc
import os
from pathlib import Path

import pytest

from cbo_cli.runtime import enable_compilation_cache

ROOT = Path(__file__).resolve().parents[1]

# Tests leave the user's cache alone, but keep their own between runs, since compiling is most of their time.
os.environ.setdefault("CBO_CACHE_DIR", str(ROOT / ".pytest_cache" / "cbo"))
# This level compiles a third faster. Only large systems, which few tests use, run slower for it.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
os.environ.setdefault("NPROC", "1")  # Each worker has one core, where XLA's threads only cost time.
gc.set_threshold(50_000, 20, 20)  # Tracing makes millions of short-lived objects.
enable_compilation_cache()

# A worker takes whole files. These take minutes, so they go first, and no worker is left waiting at the end.
SLOWEST = ("test_breaks.py", "test_examples.py", "test_cluster.py", "test_commands.py", "test_comparison.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)
    for item in items:
        if item.get_closest_marker("slow") and not os.environ.get("CBO_ALL_EXAMPLES"):
            item.add_marker(
                pytest.mark.skip(reason="it compiles a program of its own; set CBO_ALL_EXAMPLES=1")
            )


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not at {folder}")
    return folder
