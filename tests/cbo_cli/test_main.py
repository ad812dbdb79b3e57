"""What holds for every command."""

import errno
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from cbo_cli import examples, main
from cbo_cli.commands import doctor
from cbo_cli.terminal import output
from core.errors import InputError, RunError
from tests.support.cli import PROGRAM, cbo, cbo_json, cbo_process
from tests.support.studies import refusal

EVERY_COMMAND = [[name] for name in main.COMMANDS] + [["benchmark", name] for name in main.BENCHMARKS]


@pytest.fixture
def run_body(monkeypatch):
    """Run `body(as_json)` as if it were a command."""

    def run(body, *flags):
        def command(as_json: output.AsJson = False):
            body(as_json)

        monkeypatch.setattr(doctor, "doctor", command)
        return cbo("doctor", *flags)

    return run


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (InputError("row 3 is [bold]bad"), 2, "row 3 is [bold]bad"),
        (RunError("diverged"), 1, "diverged"),
        (OSError(errno.ENOSPC, "No space left on device", "a.png"), 1, "a.png: No space left"),
        (PermissionError(errno.EACCES, "Permission denied", "a.png"), 2, "a.png: Permission denied"),
        (KeyboardInterrupt(), 130, "Interrupted"),
        (MemoryError(), 1, "Out of memory"),
    ],
)
def test_a_failure_is_an_exit_code_and_a_message(run_body, error, code, message):
    def body(as_json):
        output.warn("first")
        raise error

    plain, as_json = run_body(body), run_body(body, "--json")
    assert (plain.code, as_json.code, plain.stdout) == (code, code, "")
    assert message in plain.stderr
    assert message in as_json.json["error"]
    assert as_json.json["warnings"] == ["first"]


def test_a_bug_is_not_reported_as_bad_input(run_body):
    with pytest.raises(ValueError, match="invalid literal"):
        run_body(lambda as_json: int("x"))


def test_a_usage_error_names_the_flag():
    assert "--seed" in refusal("doctor", "--seed", "-1")
    assert "--colour" in refusal("doctor", "--colour")


def test_json_is_strict_and_alone_on_stdout(run_body):
    def body(as_json):
        sys.stdout.write("stray\n")
        output.warn("careful", "careful")
        output.emit(as_json, {"a": np.array([1.5, np.nan]), "b": float("inf"), "c": Path("x")}, "table")

    result = run_body(body, "--json")
    assert result.json == {"a": [1.5, None], "b": None, "c": "x", "warnings": ["careful"]}
    assert result.stderr == "stray\nWarning: careful\n"


def test_off_a_terminal_text_is_whole_and_plain(run_body, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "30")
    name = "[red]long[/] :smile: " * 20 + "end"
    view = output.table("[/title]", ["[/header]", "n"], [(name, 1234567.8), ("\x1b[31m", 0.000123456)])
    shown = run_body(lambda as_json: output.emit(as_json, {}, view)).stdout
    for text in (name, "[/title]", "[/header]", "1234568", "0.0001235", r"\x1b[31m"):
        assert text in shown
    assert "\x1b" not in shown


def test_progress_goes_to_stderr_with_the_time_left(run_body):
    def body(as_json):
        with output.progress("Working", 100, completed=40) as advance:
            for _ in range(60):
                advance()

    result = run_body(body)
    lines = result.stderr.splitlines()
    assert result.stdout == ""
    assert [line.split()[1].rstrip(",") for line in lines] == [f"{n}/100" for n in range(50, 101, 10)]
    assert lines[0].endswith("left")


@pytest.mark.parametrize("command", EVERY_COMMAND, ids=" ".join)
def test_help_has_an_example_and_the_common_flags(command):
    text = cbo(*command, "--help").stdout
    assert f"cbo {' '.join(command)}" in text.partition("Example")[2]
    assert "--json" in text
    assert "--seed" in text


def test_help_loads_no_numerical_library():
    script = "import sys; from cbo_cli.main import run; run(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "suggest" in done.stdout
    assert not {"jax", "numpy", "pandas", "scipy", "matplotlib", "msgspec"} & set(done.stderr.split())


def test_version():
    assert cbo("--version").stdout == f"cbo {version('cbo')}\n"


def test_shell_completion():
    words = {"_CBO_COMPLETE": "complete_bash", "COMP_WORDS": "cbo suggest --bud", "COMP_CWORD": "2"}
    assert cbo_process(env=os.environ | words).stdout.split() == ["--budget"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_silent(tmp_path, flags):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*PROGRAM, "example", tmp_path, *flags], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_stdout_is_exit_1(tmp_path):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*PROGRAM, "example", tmp_path], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: No space left")
    assert len(done.stderr.splitlines()) == 1


def test_doctor_shows_versions_devices_and_the_cache():
    report = cbo_json("doctor")
    assert report["versions"]["numpy"] == np.__version__
    assert {"baybe", "gymnasium", "rdkit", "tensorboardX"} <= report["versions"].keys()
    assert report["devices"][0]["platform"] in ("cpu", "gpu", "tpu")
    assert report["cache"]["directory"] == os.environ["CBO_CACHE_DIR"]
    assert report["cache"]["writable"]


def test_a_cache_that_cannot_be_written_is_a_warning(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # Unlike permissions, a file in the way stops root too.
    monkeypatch.setenv("CBO_CACHE_DIR", str(tmp_path / "file" / "cache"))
    report = cbo_json("doctor")
    assert not report["cache"]["writable"]
    assert "CBO_CACHE_DIR" in report["warnings"][0]


def test_the_example_log_is_what_its_system_gives(demo):
    assert (demo / "log.csv").read_text() == examples.simulate_log()


def test_example_keeps_a_file_that_the_user_changed(demo):
    (demo / "log.csv").write_text("mine")
    assert "log.csv" in refusal("example", demo)
    assert (demo / "log.csv").read_text() == "mine"
