import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of the files that the releases wrote."""
    folder = shutil.copytree(Path(__file__).parent / "stored", tmp_path / "stored")
    dump = folder / "tuning" / "study.sql"
    with closing(sqlite3.connect(dump.with_suffix(".db"))) as database:
        database.executescript(f"PRAGMA synchronous = OFF; {dump.read_text(encoding='utf-8')}")
    dump.unlink()
    monkeypatch.chdir(folder)
    return folder
