"""The commands under Windows' rules and errors, which are injected."""

import errno
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import mslex
import psutil
import pytest

from cbo_cli import host, main, processes
from cbo_cli.terminal import output
from tests.support.cli import cbo, cbo_json
from tests.support.runs import train_arguments
from tests.support.studies import refusal
from tests.support.windows import POSIX_MODULES, imitate_windows, windows_error

SUGGEST = ("suggest", "log.csv", "--problem", "problem.toml", "--policy", "greedy", "--append")
OPTIMIZE = ("optimize", "--problem", "problem.toml", "--observations", 12, "--trials", 1, "--policy", "ucb")


@pytest.fixture
def windows(demo, monkeypatch):
    monkeypatch.chdir(demo)
    imitate_windows(monkeypatch)


def test_init_suggest_and_optimize(windows):
    cbo_json("init", "log.csv", "--out", "draft.toml")
    cbo_json(*SUGGEST, "--report", "report.html")
    assert Path("log.csv").read_bytes().count(b"PENDING") == 1
    Path("simulator.py").rename(r"C:\lab\MODEL.PY")  # One name here, with the colon of a drive in it.
    assert len(cbo_json(*OPTIMIZE, "--simulator", r"C:\lab\MODEL.PY:ferment")["trials"]) == 1
    assert not list(Path().glob(".*"))


def test_train_and_the_flag_that_it_prints(windows):
    result = cbo(*train_arguments("R&D run", "--steps", 2))
    assert result.code == 0, result.stderr
    assert result.stdout.rstrip().endswith('--policy "R&D run"')
    assert not list(Path().rglob(".*"))


WITHOUT_POSIX = f"""
import importlib, sys, warnings
sys.modules.update(dict.fromkeys({POSIX_MODULES}))
warnings.filterwarnings("error", category=EncodingWarning, module="cbo_cli|core|validation")
import cbo_cli.main
for name in ("benchmarks.regret.runner", "benchmarks.speed.command_probes", "training.session"):
    importlib.import_module("cbo_cli." + name)
for line in (
    "init log.csv --out draft.toml",
    "optimize --system toy --observations 9 --trials 1 --log new.csv --policy ucb",
):
    assert cbo_cli.main.run([*line.split(), "--json"]) == 0
cbo_cli.main.main()
"""


def test_without_posix_modules_or_a_default_encoding_in_a_narrow_code_page(demo):
    for path in (demo / "log.csv", demo / "problem.toml"):
        path.write_bytes(path.read_bytes().replace(b"titre", "выход".encode()).replace(b"\n", b"\r\n"))
    done = subprocess.run(
        [sys.executable, "-X", "warn_default_encoding", "-c", WITHOUT_POSIX, *SUGGEST],
        cwd=demo,
        env=os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert ascii("выход").strip("'").encode() in done.stdout.rpartition(b"}")[2]
    saved = (demo / "log.csv").read_bytes()
    assert saved.count(b"\n") == saved.count(b"\r\n") == 1 + 56 + 1 and b"\r\r" not in saved


@pytest.mark.parametrize(
    ("owner", "call", "number"),
    [(os, "replace", 5), (os, "replace", 32), (os, "open", None), (Path, "open", None)],
)
def test_a_log_that_is_open_in_excel(windows, monkeypatch, owner, call, number):
    real = getattr(owner, call)

    def refuse(*arguments, **options):
        if any(str(argument).endswith("log.csv") for argument in arguments):
            raise windows_error(number, "log.csv")
        return real(*arguments, **options)

    before = Path("log.csv").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(owner, call, refuse)
        assert re.search(r"log\.csv.*Close the file", refusal(*SUGGEST))
    assert Path("log.csv").read_bytes() == before and not list(Path().glob(".*"))


def test_a_scanner_that_holds_the_log_for_a_moment(windows, monkeypatch):
    faults = [windows_error(5), windows_error(32)]

    def replace(*paths, real=os.replace):
        if faults:
            raise faults.pop()
        real(*paths)

    monkeypatch.setattr(os, "replace", replace)
    cbo_json(*SUGGEST)
    assert not faults and Path("log.csv").read_bytes().count(b"PENDING") == 1


def test_a_name_that_windows_forbids(windows, monkeypatch):
    def refuse(path, *arguments, real=Path.open, **options):
        if "?" in path.name:
            raise OSError(errno.EINVAL, "Invalid argument", str(path))
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", refuse)
    assert "plainer name" in refusal("init", "log.csv", "--out", "what?.toml")


def test_a_windows_path_in_double_quotes(tmp_path):
    (tmp_path / "config.toml").write_text(r'system = "C:\Users\lab\plant.toml"')
    assert "'single quotes'" in refusal("train", "--config", tmp_path / "config.toml")


def test_a_closed_pipe_is_silent(windows, monkeypatch):
    class Closed(io.TextIOWrapper):
        def write(self, text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with Closed(Path("pipe").open("wb")) as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        assert main.run(["example", "again"]) == 0


@pytest.mark.parametrize(
    ("word", "written"),
    [
        (PureWindowsPath("C:/lab/log.csv"), r"C:\lab\log.csv"),
        (r"C:\My Lab\it's.csv", '"C:\\My Lab\\it\'s.csv"'),
        ("R&D", "R^&D"),
        ("%PATH%", "^%PATH^%"),
    ],
)
def test_a_word_for_cmd(monkeypatch, word, written):
    monkeypatch.setattr(host, "WINDOWS", True)
    assert host.command_line("cbo", word) == f"cbo {written}"


@pytest.mark.parametrize(("on_windows", "split"), [(True, mslex.split), (False, shlex.split)])
def test_printed_commands_run(tmp_path, monkeypatch, on_windows, split):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(host, "WINDOWS", on_windows)
    folder = "Ann's R&D (100%)"
    init = ("init", f"{folder}/log.csv", "--target", "titre", "--maximize")
    for first in (("example", folder), (*init, "--out", f"{folder}/my draft.toml")):
        program, *arguments = split(cbo(*first).stdout.splitlines()[-1])
        assert program == "cbo" and cbo_json(*arguments, "--policy", "greedy")["suggestions"]


def test_a_narrow_terminal_does_not_break_a_command(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    command = "cbo suggest " + "far/" * 20 + "log.csv --problem problem.toml"
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr(sys, "stdout", Terminal())
    with output.session(False):
        output.emit(False, {}, output.copyable(command))
    assert sys.stdout.getvalue() == f"{command}\n"


def test_the_benchmarks_measure_memory(windows, monkeypatch):
    def memory_info(process, real=psutil.Process.memory_info):
        return SimpleNamespace(peak_wset=real(process).rss)

    monkeypatch.setitem(sys.modules, "resource", None)
    monkeypatch.setattr(psutil.Process, "memory_info", memory_info)
    process = subprocess.Popen(
        [sys.executable, "-c", "import time; b = b'x' * 10**8; time.sleep(0.5); exit(3)"]
    )
    assert 10**8 < processes.wait_for_peak(process) < 2 * 10**8 and process.returncode == 3
    assert processes.peak_bytes() > 10**7
