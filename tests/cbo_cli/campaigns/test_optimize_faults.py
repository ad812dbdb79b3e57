"""`cbo optimize` loses no measurement, whatever happens to the simulator or the process."""

import errno
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from cbo_cli.logs.tables import table
from cbo_cli.storage.files import exclusive
from tests.support.cli import cbo, cbo_json
from tests.support.studies import problem_text, read_log, refusal

# Notes every call in calls.txt, and runs the statement in fault.txt before it answers.
SIMULATOR = """
import math, os, pathlib, sys
HERE = pathlib.Path(__file__).parent
def run(knobs):
    with open(HERE / "calls.txt", "a") as calls:
        calls.write(".")
    call = (HERE / "calls.txt").stat().st_size
    x = knobs.get("x", call * 0.37 % 1)
    out = {"x": x, "m": math.sin(call), "y": x + call / 1000}
    exec((HERE / "fault.txt").read_text())
    return out or None
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(SIMULATOR)
    Path("problem.toml").write_text(problem_text("x = [0, 1]", ""))
    Path("fault.txt").touch()
    flags = "--simulator model.py:run --problem problem.toml --policy random --observations 4 --trials 4"
    return ("optimize", *flags.split())


def calls_made():
    return len(Path("calls.txt").read_text())


def logged_calls(path="log.csv"):
    """The number of the call behind each finished row."""
    rows = [row for row in read_log(Path(path)) if row["y"] != "FAILED"]
    return [round(1000 * (float(row["y"]) - float(row["x"]))) for row in rows]


@pytest.mark.parametrize(
    ("call", "fault", "code", "named"),
    [
        (3, "raise OSError('rig offline')", 1, "rig offline"),
        (7, "1 / 0", 1, "model.py, line"),
        (7, "sys.exit(0)", 1, "SystemExit"),
        (7, "out['y'] = math.nan", 1, "NaN or None for 'y'"),
        (2, "out['m'] = math.inf", 1, "'m' must be finite"),
        (7, "del out['m']", 1, "omitted 'm'"),
        (7, "out['y'] = 'high'", 1, "'y' must be a number"),
        (7, "out['y'] = [1, 2]", 1, "'y' must be one number"),
        (7, "out.clear()", 1, "must return a dict"),
        (7, "raise KeyboardInterrupt", 130, "Interrupted"),
    ],
)
def test_the_same_command_carries_on_after_a_fault(lab, call, fault, code, named):
    Path("fault.txt").write_text(f"if call == {call}: {fault}")
    broken = cbo(*lab, "--log", "log.csv")
    assert broken.code == code
    assert named in broken.stderr
    assert logged_calls() == list(range(1, call))
    answer = cbo_json(*lab, "--log", "log.csv")
    assert logged_calls() == [number for number in range(1, 10) if number != call]
    assert (calls_made(), len(answer["trials"]), answer["resumed_from"]) == (9, 4, call - 1)


def test_each_measurement_is_logged_before_the_next_call(lab):
    Path("fault.txt").write_text(
        "assert call == 1 or len((HERE / 'log.csv').read_text().splitlines()) == call"
    )
    cbo_json(*lab, "--log", "log.csv")
    cbo_json(*lab, "--log", "log.csv")
    assert calls_made() == 8


def test_a_setting_that_fails_twice_is_logged_as_failed_and_passed(lab):
    first = cbo_json(*lab, "--trials", 2, "--log", "probe.csv")["trials"][1]["set"]["x"]
    Path("calls.txt").unlink()
    Path("fault.txt").write_text(f"assert x != {first}")
    assert [cbo(*lab, "--log", "log.csv").code for _ in range(3)] == [1, 1, 0]
    assert [float(row["x"]) for row in read_log(Path("log.csv")) if row["y"] == "FAILED"] == [first]
    assert len(logged_calls()) == 8


def test_max_failures_lets_the_run_go_on(lab):
    Path("fault.txt").write_text("assert call not in (6, 7)")
    answer = cbo_json(*lab, "--max-failures", 2, "--log", "log.csv")
    assert answer["rows"] == {"used": 8, "pending": 0, "failed": 2, "skipped": 0}
    assert sum("AssertionError" in warning for warning in answer["warnings"]) == 2


def test_without_a_log_a_broken_run_says_where_its_measurements_are(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cbo_json(*lab)
    assert not list(tmp_path.glob("cbo-*"))
    Path("fault.txt").write_text("assert call != 11")
    kept = re.search(r"with --log (\S+)", cbo(*lab).stderr)[1]
    assert logged_calls(kept) == [9, 10]


def test_a_full_disk_keeps_the_log_and_shows_the_unsaved_measurement(lab, monkeypatch):
    def fsync(descriptor, real=os.fsync):
        if calls_made() == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    result = cbo(*lab, "--log", "log.csv")
    assert result.code == 1
    assert "No space left" in result.stderr
    assert repr(3 * 0.37 % 1 + 3 / 1000) in result.stderr
    assert logged_calls() == [1, 2]


def test_a_second_command_on_one_log_is_refused(lab):
    with exclusive(Path("log.csv")):
        assert "in use" in refusal(*lab, "--log", "log.csv")
    assert not Path("calls.txt").exists()


# Forks from a new interpreter, in which no threads run yet, so that 50 runs share one start-up. Each run is
# killed at a random moment after its first call, and the log as that kill left it is kept.
KILLER = """
import os, pathlib, random, shutil, signal, sys, time
from cbo_cli import main

calls, log = pathlib.Path("calls.txt"), pathlib.Path("log.csv")
chance = random.Random(0)
main.run([*sys.argv[1:], "--log", "warm-up.csv", "--trials", "1"])
for kill in range(50):
    trials = kill >= 35
    before = calls.stat().st_size
    if (child := os.fork()) == 0:
        main.run([*sys.argv[1:], "--observations", "0" if trials else "99999", "--trials", "99999"])
        os._exit(1)
    while calls.stat().st_size == before:
        assert os.waitpid(child, os.WNOHANG) == (0, 0), "the run ended by itself"
        time.sleep(0.0005)
    time.sleep(chance.uniform(0, 0.03 if trials else 0.008))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    if log.exists():
        shutil.copy(log, f"after-{kill:02}-{before}-{calls.stat().st_size}.csv")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fifty_kills_at_random_moments_lose_nothing(lab):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", KILLER, *lab, "--log", "log.csv"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    kept = []
    for snapshot in sorted(Path().glob("after-*.csv")):
        before, after = map(int, snapshot.stem.split("-")[2:])
        started = list(range(before + 1, after + 1))
        assert logged_calls(snapshot) in (kept + started, kept + started[:-1])  # One call may be in flight.
        kept = logged_calls(snapshot)
    trials = sum(bool(row["intervention"]) for row in read_log(Path("log.csv")))
    # On a busy machine the kills can leave fewer observations than `lab` asks for.
    answer = cbo_json(*lab, "--observations", 0, "--trials", trials + 1, "--log", "log.csv")
    assert answer["rows"] == {"used": len(kept) + 1, "pending": 0, "failed": 0, "skipped": 0}
    assert not list(Path().glob(".log.csv*"))


TOY = ("optimize", "--system", "toy", "--policy", "random")


@pytest.mark.parametrize(
    ("name", "observations", "trials", "limit"),
    [
        ("log.csv", 3_000_000, 0, "2,000,000"),
        ("log.csv", 1_999_990, 11, "2,000,000"),
        ("log.xlsx", 1_048_576, 0, "1,048,575"),
    ],
)
def test_too_many_rows_are_refused_at_once(tmp_path, name, observations, trials, limit):
    result = cbo(*TOY, "--observations", observations, "--trials", trials, "--log", tmp_path / name)
    assert result.code == 2 and f"--observations {observations}" in result.stderr and limit in result.stderr
    assert not list(tmp_path.iterdir())


def test_rows_already_in_the_log_count(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 6)
    log = tmp_path / "log.csv"
    cbo_json(*TOY, "--observations", 5, "--trials", 0, "--log", log)
    before = log.read_bytes()
    assert cbo(*TOY, "--observations", 0, "--trials", 2, "--log", log).code == 2
    assert log.read_bytes() == before
    assert cbo_json(*TOY, "--observations", 5, "--trials", 1, "--log", log)["rows"]["used"] == 6


def test_under_a_budget_the_trials_are_only_a_cap():
    assert len(cbo_json(*TOY, "--observations", 5, "--trials", 10**7, "--budget", 1)["trials"]) == 1
