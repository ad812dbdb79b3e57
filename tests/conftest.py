"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest

from cbo_cli.runtime import enable_compilation_cache

ROOT = Path(__file__).resolve().parents[1]

# Tests leave the user's cache alone, but keep their own between runs, since compiling is most of their time.
os.environ.setdefault("CBO_CACHE_DIR", str(ROOT / ".pytest_cache" / "cbo"))
enable_compilation_cache()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not at {folder}")
    return folder
