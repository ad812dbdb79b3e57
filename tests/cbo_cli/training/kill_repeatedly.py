"""Kill training at random moments, resuming each time: `kill_repeatedly.py FOLDER KILLS`.

The locks, folders, metrics and checkpoints are the real ones. The learning is replaced by a running sum, so
that nearly all the time, and so nearly every kill, falls in the writing. JAX never starts, which makes it
safe to fork, and a fork spares each run the imports.
"""

import os
import random
import signal
import sys
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np

from cbo_cli.storage.checkpoint_file import read_checkpoint
from cbo_cli.terminal import output
from cbo_cli.training import directory, session
from cbo_cli.training.cluster import Cluster
from cbo_cli.training.config_file import Recipe
from cbo_cli.training.trainer import Trainer
from core.learning import engine, sharding, training
from core.learning.types import Learner


def untrained(*_):
    return engine.Carry(np.zeros(2, np.uint32), Learner({"sum": np.zeros(1000)}, ()), None)


def advance(config, course, state, step):
    total = state.carry.learner.params["sum"] + state.step + 1
    carry = state.carry._replace(learner=Learner({"sum": total}, ()))
    metrics = {"step": state.step + 1, "stage": 1, "reward": total[0]}
    metrics |= dict.fromkeys(("entropy", "kl", "kl_after", "grad_norm", "spread_x", "share_x"), 0.01)
    return state._replace(step=state.step + 1, carry=carry), metrics, None


def stub_out_learning():
    course = SimpleNamespace(lessons=[SimpleNamespace(name="no")], stage_at=lambda *_: 0)
    mesh = SimpleNamespace(size=1, shape={}, devices=np.array([SimpleNamespace(device_kind="no")]))
    versions = directory._versions()
    Recipe.course, jax.devices, sharding.mesh_of = lambda _: course, list, lambda *_: mesh
    training.untrained, training.advance = untrained, advance
    Trainer.held_out = lambda *_: {}
    training.calibrate, directory._versions = lambda *_: np.ones(5, np.float32), lambda: versions


def train(folder):
    request = session.Request(folder, folder.exists(), {"steps": 40, "checkpoint_every": 2}, Cluster(), None)
    with output.session(as_json=False), session.trained(request):
        pass


def killed_while_training(folder, seconds):
    if not (child := os.fork()):
        try:
            train(folder)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def saved_step(folder):
    return read_checkpoint(folder).header.step if (folder / "checkpoint.safetensors").exists() else 0


def main(root, kills):
    stub_out_learning()
    train(root / "reference")
    started, generator = time.monotonic(), random.Random(0)
    train(root / "run-timed")
    span, finished = time.monotonic() - started, 0
    while kills:
        folder = root / f"run-{finished}"
        before = saved_step(folder)
        if killed_while_training(folder, generator.uniform(0, span)):
            kills -= 1
            assert saved_step(folder) >= before
        else:
            finished += 1
    train(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
