"""Several devices and several real processes, all on this machine's loopback."""

import json
import shutil
import signal
import socket

import numpy as np
import pytest

from cbo_cli.storage.checkpoint_file import read_checkpoint
from cbo_cli.training.cluster import HEARTBEAT_SECONDS, Cluster
from cbo_cli.training.session import Start, share_start
from core.errors import InputError
from core.learning import training
from core.learning.sharding import mesh_shape
from tests.support.cli import cbo, cbo_json
from tests.support.runs import (
    STEPS,
    contents,
    free_port,
    launched,
    metrics_of,
    small_recipe,
    train_arguments,
    wait_for_steps,
)


@pytest.mark.parametrize(
    ("devices", "states", "asked", "shape"),
    [
        (1, 32, None, (1, 1)),
        (3, 32, None, (3, 1)),
        (8, 2, None, (2, 4)),
        (8, 5, None, (4, 2)),
        (8, 32, 8, (1, 8)),
    ],
)
def test_states_get_the_devices_that_they_can_fill(devices, states, asked, shape):
    assert mesh_shape(devices, states, asked) == shape


def adam_moments_after(steps):
    """Running means of the gradient, from one device."""
    recipe = small_recipe()
    course = recipe.course()
    state = training.begin(recipe.config, course)
    for _ in range(steps):
        state = training.advance(recipe.config, course, state)[0]
    return state.carry.learner.opt_state[1].mu


def test_two_processes_of_two_devices_train_as_one_and_fail_as_one(interrupted, unbroken, tmp_path):
    """One device starts the run, four go on with it until a process is killed, and one finishes it."""
    place = (
        "--resume",
        "--coordinator",
        f"127.0.0.1:{free_port()}",
        "--num-processes",
        2,
        "--variable-shards",
        2,
    )
    jobs = [
        (train_arguments(out, *place, "--process-id", index), {"JAX_NUM_CPU_DEVICES": "2"})
        for index, out in enumerate((interrupted, tmp_path / "unused"))
    ]
    with launched(*jobs) as (writer, peer):
        wait_for_steps(interrupted, 7, writer)
        peer.send_signal(signal.SIGKILL)
        stdout, stderr = writer.communicate(timeout=2 * HEARTBEAT_SECONDS)
    assert "4 cpu devices (2 over states x 2 over variables)" in stderr
    # A broken connection gets our message; if the writer was not using one, JAX's heartbeat aborts it.
    assert writer.returncode == -signal.SIGABRT or (writer.returncode, "--resume" in stdout) == (1, True)
    assert not list(tmp_path.glob("*unused*")), "only the first process writes"

    for row, alone in zip(metrics_of(interrupted)[:7], metrics_of(unbroken[0]), strict=False):
        for name in ("reward", "loss", "entropy", "kl", "grad_norm"):
            assert row[name] == pytest.approx(alone[name], rel=1e-3), (row["step"], name)
    checkpoint = read_checkpoint(interrupted)
    for layer, moments in adam_moments_after(checkpoint.header.step).items():
        shared = checkpoint.arrays[f"carry/learner/opt_state/1/mu/{layer}/w"]
        assert np.linalg.norm(shared - moments["w"]) < 0.01 * np.linalg.norm(moments["w"])
    assert cbo_json(*train_arguments(interrupted, "--resume"))["improved"]


def test_processes_find_each_other_under_slurm(unbroken, tmp_path):
    folder, port = shutil.copytree(unbroken[0], tmp_path / "run"), free_port()
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_LOCALID": "0"}
    job |= {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "2"}
    job |= {"JAX_COORDINATOR_PORT": str(port), "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    jobs = [(train_arguments(folder, "--resume"), job | {"SLURM_PROCID": index}) for index in "01"]
    with launched(*jobs) as processes:
        outputs = [process.communicate(timeout=600) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    writer, peer = (json.loads(stdout) for stdout, _ in outputs)
    assert (writer["devices"], writer["improved"]) == ({"states": 2, "variables": 1}, True)
    assert (peer["process_id"], peer["resumed_from"]) == (1, STEPS)
    assert contents(folder).keys() == contents(unbroken[0]).keys()


def test_a_process_with_other_settings_is_refused(monkeypatch):
    monkeypatch.setattr(Cluster, "gather", lambda self, data: [data, data])
    with pytest.raises(InputError, match="Process 0 has seed 0, not 1"):
        share_start(Cluster(2, 1), Start(small_recipe()), {"seed": 1})


def test_a_port_in_use_is_bad_input(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        flags = ("--coordinator", address, "--num-processes", 2, "--process-id", 0)
        result = cbo(*train_arguments(tmp_path / "run", *flags))
    assert result.code == 2
    assert "cannot listen" in result.stderr
