"""The shell examples of the README and the docs run as written, only shorter.

A page's examples run in order, in one folder that holds what `starting_files` writes.
CBO_ALL_EXAMPLES=1 adds the examples that are too slow for every change.
"""

import csv
import os
import re
import runpy
import shlex
import shutil
from contextlib import chdir
from functools import cache
from importlib.util import find_spec
from itertools import product
from unittest import mock

import numpy as np
import openpyxl
import pytest
import typer
from scipy.special import ndtri

from cbo_cli.main import build_app
from cbo_cli.storage.checkpoint_file import read_checkpoint
from core.simulation import course
from tests.support.chat_server import chat_server
from tests.support.cli import PROGRAM, cbo, cbo_json
from tests.support.manual import PAGES, calls, cbo_calls, examples, examples_in, mentions
from tests.support.paths import ROOT
from tests.support.runs import free_port, metrics_of
from tests.support.shell import run_script

EVERYTHING = bool(os.environ.get("CBO_ALL_EXAMPLES"))
TUTORIAL = "docs/tutorial.md"  # It starts from an empty folder.

# The only change to a command, besides its ports. A later flag beats an earlier one.
LENGTHS = {
    "train": "--steps 2 --trials 2 --unseen 2",
    "sanity-check": "--steps 1",
    "validate-rewards": "--steps 1",
    "compare-weights": "--steps 1",
    "evaluate": "--campaigns 8 --real-campaigns 2 --real-trials 1",
    "compare-algorithms": "--interventions 256 --seeds 2 --unseen 2",
    "ablate": "--steps 2 --seeds 2 --unseen 2 --held-out 0",
    "tune": "--trials 1 --steps 1 --seeds 2 --unseen 2",
    "optimize": "--trials 2",
    "benchmark regret": "--systems 1 --seeds 1",
    "benchmark stopping": "--systems 1 --seeds 1",
    "benchmark calibration": "--logs 2",
    "benchmark families": "--family coupling --members 2 --outside 2",
}
SERVED_LENGTH = "--rounds 1 --campaigns 2 --fewest-trials 2"  # for the shipped policy's served runs
# Two steps meet the curriculum's stages 1 and 3. A third meets stage 4, which compiles all over again.
STAGES = [1, 3, 4]
SCALING_LENGTH = f"{LENGTHS['train']} --steps {len(STAGES)}"

# A command that matches is not run, but its flags are still checked.
CANNOT_RUN = {
    r"\b(pip|pipx|uv|venv)\b|\.venv/|\bgit clone\b|--install-completion": "it installs software",
    r"\.ci/": "it runs the project's own checks",
    r"\b(srun|salloc|sbatch)\b": "it needs SLURM",
    r"(://|--coordinator[ =])(?!127\.0\.0\.1:)": "it needs another host",
    r"^(?!.*--classifier-url).*--classifier[ =]llm": "it calls a paid API",
    r"--(networks|arylation|tables|sachs|petshop)\b": "it needs data sets that the user downloads",
    r"\bbenchmark speed\b": "it times fixed work on an idle machine, and has no length to cut",
}
if not find_spec("botorch"):
    CANNOT_RUN[r"\bbenchmark regret\b"] = "it needs the peers extra"
if not shutil.which("time"):
    CANNOT_RUN[r"\bcommand time\b"] = "it needs GNU time"
if not EVERYTHING:
    for line in re.findall(r"cbo (?:sanity|validate|compare).*", (ROOT / ".ci" / "wheel").read_text()):
        CANNOT_RUN[f"^{re.escape(line)}$"] = ".ci/wheel runs this very command at its full length"
    # Each of these trains another recipe than the default, or uses what such a command wrote.
    CANNOT_RUN[r"--algorithm |\btun(e|ing)\b|runs/(family|psa|textbook|pretrained|real|split)"] = (
        "it compiles a recipe of its own; set CBO_ALL_EXAMPLES=1"
    )
    CANNOT_RUN["runs/pair"] = "test_cluster.py trains a smaller recipe this way; set CBO_ALL_EXAMPLES=1"
    CANNOT_RUN[r"\bbenchmark (?!speed)"] = "it is a benchmark; set CBO_ALL_EXAMPLES=1"

# Any other program needs a rule above, so that a new example cannot reach the network unnoticed.
LOCAL_PROGRAMS = {"cbo", "python", "cat", "cd", "cp", "echo", "head", "ls", "mkdir", "printf", "tail"}
SHELL_WORDS = {"set", "export", "wait", "for", "done", "fi"}

COMMANDS = [
    pytest.param(command, id=f"{page}:{example.line}: {command.splitlines()[0]}")
    for page in PAGES
    for example in examples(page)
    for command in example.commands
]


def why_not(command):
    return next((why for rule, why in CANNOT_RUN.items() if re.search(rule, command, re.DOTALL)), None)


@cache
def program():
    return typer.main.get_command(build_app())


def subcommand(arguments):
    """The name of the command that `arguments` call, its parser, and the rest of them."""
    parser, depth = program(), 0
    while depth < len(arguments) and arguments[depth] in getattr(parser, "commands", ()):
        parser, depth = parser.commands[arguments[depth]], depth + 1
    return " ".join(arguments[:depth]), parser, arguments[depth:]


def check_flags(arguments):
    """Parse as the program does, but let the files that the arguments name be absent."""
    name, parser, rest = subcommand(arguments)
    assert name or rest[0].startswith("-"), f"There is no command {rest[0]}."
    context = parser.context_class(parser, **program().context_settings)
    given, extra, _ = parser.make_parser(context).parse_args(list(rest))
    assert not extra, f"cbo {name} does not take {extra}."
    for parameter in parser.params:
        if name and parameter.name in given:
            try:
                parameter.handle_parse_result(context, given, [])
            except typer.BadParameter as error:
                assert "does not exist" in str(error)


class User:
    """Types examples into Bash, beside a chat server."""

    def __init__(self, server, lengths):
        self.server, self.lengths = server, lengths
        self.addresses = {"--classifier-url": server.url, "--coordinator": f"127.0.0.1:{free_port()}"}
        self.environment = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
        self.environment |= {"OPENAI_API_KEY": "sk-test", "OPENAI_BASE_URL": server.url}

    def run(self, example, folder):
        commands = [command for command in example.commands if not why_not(command)]
        for command in commands:
            check_programs(command)
        waits = sum(command.endswith("&") for command in commands)
        # A job in the background has to succeed too.
        script = [f"{command}\npids+=($!)" if command.endswith("&") else command for command in commands]
        script += [f"wait ${{pids[{at}]}}" for at in range(waits)]
        code, output = run_script("\n".join(script), folder, self.environment, self.answer)
        assert (code, "Traceback" in output) == (0, False), f"{example.page}:{example.line}\n{output}"

    def answer(self, arguments, folder, environment):
        length = self.lengths.get(subcommand(arguments)[0], "").split()
        if any(
            argument.endswith(("pretrained/second.toml", "pretrained/config.toml")) for argument in arguments
        ):
            length += SERVED_LENGTH.split()
        arguments = [*arguments, *length]
        arguments += [part for pair in self.addresses.items() if pair[0] in arguments for part in pair]
        # JAX reads its variables and joins other processes only as it starts.
        changed = {name for name, value in environment.items() if self.environment.get(name) != value}
        if "--coordinator" in arguments or any(name.startswith(("JAX_", "XLA_")) for name in changed):
            return {"exec": [*PROGRAM, *arguments]}
        with chdir(folder), mock.patch.dict(os.environ, environment, clear=True):
            result = cbo(*arguments)
        # So short a run may fail a check. It may not end in an error.
        only_a_verdict = length and result.code == 1 and "Error:" not in result.stderr
        assert result.code == 0 or only_a_verdict, f"cbo {shlex.join(arguments)}\n{result.stderr}"
        if "--classifier-url" in arguments:
            assert self.server.requests
            assert "classifier failed" not in result.stderr
        return {"code": 0, "stdout": result.stdout, "stderr": result.stderr}


def check_programs(command):
    unknown = {words[0] for words in calls(command)} - LOCAL_PROGRAMS - SHELL_WORDS
    assert not unknown, f"Add {unknown} to LOCAL_PROGRAMS or CANNOT_RUN."


def starting_files(page, folder):
    """What the pages take a reader to have: the example, a log of their own, and a clone's policy."""
    if page == TUTORIAL:
        return
    cbo_json("example", folder / "demo")
    log, problem = (
        (folder / "demo" / name).read_text().replace("titre", "yield") for name in ("log.csv", "problem.toml")
    )
    (folder / "log.csv").write_text(log)
    book = openpyxl.Workbook()
    for row in csv.reader(log.splitlines()):
        book.active.append(row)
    book.save(folder / "runs.xlsx")
    typed = [call for example in examples(page) for line in example.commands for call in cbo_calls(line)]
    if not any(call[:1] == ["init"] and "--out" not in call for call in typed):  # That drafts its own.
        (folder / "problem.toml").write_text(problem)
    shutil.copytree(ROOT / "cbo_cli" / "pretrained", folder / "cbo_cli" / "pretrained")


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    """`after(page)` is the folder in which that page's examples have run."""

    @cache
    def run_page(page):
        folder = tmp_path_factory.mktemp("page")
        starting_files(page, folder)
        with chat_server() as server:
            user = User(server, LENGTHS | ({"train": SCALING_LENGTH} if page == "docs/scaling.md" else {}))
            for example in examples(page):
                user.run(example, folder)
        return folder

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(course, "random_bank", cache(course.random_bank))  # It is pure, and slow.
        answers = tmp_path_factory.mktemp("answers")
        patch.setattr("cbo_cli.training.classifier.llm.cache_directory", lambda: answers)
        yield run_page


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_of_a_page_run(after, page):
    after(page)


def test_the_tutorial_tells_the_truth(after):
    folder = after(TUTORIAL)
    expected, problem = (
        runpy.run_path(str(folder / "lab.py"))["expected"],
        ("--problem", folder / "problem.toml"),
    )
    optimum = max(expected({"temperature": 88, "hours": half / 2, "solvent": "DMF"}) for half in range(2, 25))
    assert optimum == pytest.approx(90, abs=0.5)
    lines = (folder / "log.csv").read_text().splitlines(keepends=True)
    (folder / "first.csv").write_text("".join(lines[:21]))
    (folder / "last.csv").write_text("".join(lines[:39]))
    first, last = (
        cbo_json("explain", folder / log, *problem, "--tolerance", 2) for log in ("first.csv", "last.csv")
    )
    assert (next(iter(first["effects"])), first["effects"]["stirring"]["shape"]) == ("temperature", "unclear")
    assert (first["stop"], last["stop"], last["rows"]["used"]) == (False, True, 38)
    assert expected(last["best"]["set"]) > optimum - 2
    asked = "temperature=88", "hours=3", "solvent=THF", "stirring=400"
    (option,) = cbo_json("predict", folder / "log.csv", *problem, "--set", *asked)["predictions"]
    assert option["mean"] < last["best"]["mean"] - 10
    assert (folder / "report.html").stat().st_size
    before, window = (
        cbo_json("window", folder / log, *problem, "--at-least", 80) for log in ("last.csv", "log.csv")
    )
    corners = [dict(zip(window["window"], ends, strict=True)) for ends in product(*window["window"].values())]
    assert min(map(expected, corners)) > 80 + ndtri(0.85) and window["volume"] > before["volume"]


@pytest.mark.parametrize("command", COMMANDS)
def test_an_example_has_real_flags(command):
    for arguments in cbo_calls(command):
        check_flags(arguments)
    if why := why_not(command):
        pytest.skip(f"`{command.splitlines()[0]}` is not run: {why}")
    check_programs(command)


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_that_a_page_mentions_have_those_flags(page):
    for text in mentions(page):
        name, parser, rest = subcommand(text.split()[1:])
        assert name or rest[0].startswith("-") or rest[0].isupper(), text
        known = {flag for option in parser.params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[\w-]+", text)) <= {*known, "--help"}, text


@pytest.fixture(scope="module")
def alone(after, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone") / "run"
    cbo_json("train", "--out", folder, *SCALING_LENGTH.split())
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("run", ["split", "pair"])
def test_several_devices_or_processes_train_the_default_recipe_as_one_device_does(after, alone, run):
    folder = after("docs/scaling.md") / "runs" / run
    assert [row["stage"] for row in metrics_of(folder)] == STAGES
    for row, expected in zip(metrics_of(folder), metrics_of(alone), strict=True):
        assert row.keys() == expected.keys()
        for name, value in row.items():
            # Among the held-out campaigns' many sampled choices, rounding may flip one.
            share = 0.05 if name.startswith("held_out_") else 1e-3
            assert value == pytest.approx(expected[name], rel=share, abs=1e-5), name
    ours, expected = read_checkpoint(folder), read_checkpoint(alone)
    assert ours.header == expected.header
    assert ours.arrays["units"] == pytest.approx(expected.arrays["units"], rel=1e-3)
    # Adam's running mean of the gradient shows a wrong scale, which its steps would hide.
    names = [name for name in expected.arrays if "/mu/" in name]
    a, b = (np.concatenate([run.arrays[name].ravel() for name in names]) for run in (ours, expected))
    assert np.linalg.norm(a - b) < 0.01 * np.linalg.norm(b)


@pytest.mark.parametrize(
    "script",
    [
        "cbo example demo --colour",
        "cbo suggest absent.csv --target y --maximize || echo hidden",
        "cbo example a\ncp a/absent.csv b",
        "python -c 'raise SystemExit(3)' &\ncbo example a",
        "unheard-of-program",
    ],
)
def test_a_broken_example_is_caught(tmp_path, script):
    (example,) = examples_in(f"```sh\n{script}\n```")
    with chat_server() as server, pytest.raises(AssertionError):
        User(server, LENGTHS).run(example, tmp_path)


@pytest.mark.parametrize("call", ["train --colour", "train --steps many", "train extra", "trian"])
def test_a_wrong_flag_behind_a_launcher_is_caught(call):
    (arguments,) = cbo_calls(f"srun --nodes 2 \\\n  cbo {call} > log.txt")
    with pytest.raises((AssertionError, typer.TyperException)):
        check_flags(arguments)
