"""Use each dependency of the installed cbo once, through its commands. Exits 1 if one fails.

The commands run in one process and on one small recipe, so that they share their compilation.
"""

# ruff: noqa: T201

import csv
import io
import json
import os
import runpy
import sys
import tempfile
import traceback
from contextlib import chdir, redirect_stdout
from pathlib import Path

import openpyxl

from cbo_cli.main import run

TESTS = Path(__file__).resolve().parents[1] / "tests"
SMALL = ("--config", TESTS / "fixtures" / "runs" / "small.toml", "--unseen", 32)


def cbo(*arguments: object, codes: tuple[int, ...] = (0,)) -> dict:
    with redirect_stdout(io.StringIO()) as output:
        code = run([*map(str, arguments), "--json"])
    document = json.loads(output.getvalue())
    assert code in codes and "error" not in document, document
    return document


def suggest() -> None:
    """Read the same log as UTF-8, as Windows-1252 and as a workbook."""
    cbo("example", "demo")
    text = Path("demo/log.csv").read_text("utf-8")
    Path("windows.csv").write_text(text.replace("viscosity", "viscosité"), "cp1252")
    book = openpyxl.Workbook()
    for row in csv.reader(text.splitlines()):
        book.active.append(row)
    book.save("log.xlsx")
    problem = ("--problem", "demo/problem.toml")
    first = cbo("suggest", "demo/log.csv", *problem, "--report", "report.html")
    assert "viscosité" in cbo("suggest", "windows.csv", *problem)["parents"]
    assert cbo("suggest", "log.xlsx", *problem, "--append")["parents"] == first["parents"]
    assert cbo("suggest", "log.xlsx", *problem)["rows"]["pending"] == 1
    assert run(["suggest", "demo/log.csv", *problem]) == 0  # Tables, not JSON.


def train() -> None:
    cbo("train", *SMALL, "--out", "run", "--require-improvement")
    assert cbo("train", "--out", "run", "--resume", "--unseen", 32)["resumed_from"]


def sanity_check() -> None:
    cbo("sanity-check")


def classifier() -> None:
    """Train against a loopback server that refuses json_object, and then limits the rate of requests."""
    with runpy.run_path(str(TESTS / "support" / "chat_server.py"))["chat_server"]() as server:
        os.environ.update(OPENAI_API_KEY="sk-test", OPENAI_BASE_URL=server.url, no_proxy="127.0.0.1")
        good, replies = server.answer, [(429, "{}", ("Retry-After", "1"))] * 2
        server.answer = lambda groups: replies.pop() if replies else good(groups)
        server.refused_formats = ["json_object"]
        flags = ("--algorithm", "grpo_weighted_add", "--classifier", "llm", "--strict-classifier")
        assert cbo("train", *SMALL, *flags, "--steps", 2, "--out", "asked")["classifier_failures"] == 0
        assert len(server.requests) == 4


def tune() -> None:
    """Start a study and resume it. So short a search may find no winner, which is exit 1."""
    flags = ("--out", "my study 100%?#", "--steps", 2, "--group-size", 16, "--seeds", 2)
    cbo("tune", *SMALL, *flags, "--trials", 1, codes=(0, 1))
    # The seventh trial is the first that Optuna's model chooses.
    assert cbo("tune", *SMALL, *flags, "--trials", 7, codes=(0, 1))["resumed_from"] == 1


def main() -> int:
    failed = []
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for use in (suggest, train, sanity_check, classifier, tune):
            try:
                use()
            except Exception:  # noqa: BLE001 (one broken library should not hide the next)
                traceback.print_exc()
                failed.append(use.__name__)
    print(f"FAILED: {', '.join(failed)}" if failed else "All passed.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
