"""The small run that the tests of `cbo train` share, and ways to look at a run's folder."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cbo_cli.training.config_file import Recipe, configure
from tests.support.cli import PROGRAM

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "runs"
SMALL = FIXTURES / "small.toml"
STEPS = 60


def small_recipe(**flags):
    return configure(Recipe(), {"config": SMALL, **flags})


def train_arguments(out, *flags):
    return [str(part) for part in ("train", "--config", SMALL, "--unseen", 32, "--out", out, *flags)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def metrics_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def wait_for_steps(folder, steps, process):
    """Return once a training process has logged `steps` steps."""
    log, deadline = folder / "metrics.jsonl", time.monotonic() + 600
    while not (log.exists() and log.read_bytes().count(b"\n") >= steps):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def launched(*jobs):
    """Run each (arguments, environment), and make sure that none outlives the test."""
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    with ExitStack() as stack:
        processes = []
        for arguments, environment in jobs:
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            command = [*PROGRAM, *arguments, "--json"]
            processes.append(
                stack.enter_context(subprocess.Popen(command, env=direct | environment, **pipes))
            )
            stack.callback(processes[-1].kill)
        yield processes
