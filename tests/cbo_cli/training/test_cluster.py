"""Several devices and several real processes, all on this machine's loopback, and SLURM's environments."""

import json
import shutil
import signal
import socket

import jax
import numpy as np
import pytest

from cbo_cli.storage.checkpoint_file import read_checkpoint
from cbo_cli.training.cluster import HEARTBEAT_SECONDS, Cluster, find_cluster, joined, own_gpus, task_place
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

ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4"}
BATCH = ALLOCATION | {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"}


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


@pytest.mark.slow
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


@pytest.mark.slow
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


def task(count, index, **others):
    step = {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_STEP_NUM_TASKS": str(count)}
    return ALLOCATION | step | {"SLURM_PROCID": str(index), "SLURM_LOCALID": str(index)} | others


@pytest.mark.parametrize(
    ("environment", "place"),
    [
        pytest.param({}, (1, 0), id="no SLURM"),
        pytest.param(ALLOCATION, (1, 0), id="salloc's shell on the login node"),
        pytest.param(task(1, 0), (1, 0), id="salloc's shell on a compute node"),
        pytest.param(BATCH, (1, 0), id="a batch script"),
        pytest.param(task(2, 1), (2, 1), id="srun on half of the allocation"),
        pytest.param(task(4, 3), (4, 3), id="srun on all of it"),
        pytest.param(BATCH | {"SLURM_STEP_NODELIST": "127.0.0.1"}, (4, 0), id="a step with no count"),
    ],
)
def test_the_step_decides_how_many_processes_there_are(environment, place):
    assert task_place(environment) == place


@pytest.mark.parametrize("environment", [task("four", 0), task(0, 0), task(2, 2)])
def test_an_impossible_place_is_refused(environment):
    with pytest.raises(InputError, match="SLURM_STEP_NUM_TASKS"):
        task_place(environment)


@pytest.mark.parametrize(
    ("visible", "per_task", "used"),
    [
        pytest.param(["0,1,2,3"] * 4, "", ["0", "1", "2", "3"], id="all are shared"),
        pytest.param(["6,7"] * 2, "", ["6", "7"], id="part of a node"),
        pytest.param(["0", "1", "2", "3"], "1", ["0", "1", "2", "3"], id="--gpus-per-task=1"),
        pytest.param(["GPU-a", "GPU-b"], "", ["GPU-a", "GPU-b"], id="--gpu-bind=single:1"),
        pytest.param(["0,1", "2,3"], "a100:2", ["0,1", "2,3"], id="--gpus-per-task=a100:2"),
        pytest.param(["0,1,2,3"] * 2, "2", ["0,1", "2,3"], id="two each, unbound"),
    ],
)
def test_each_task_takes_its_own_gpus_among_those_that_it_sees(visible, per_task, used):
    for index, (seen, own) in enumerate(zip(visible, used, strict=True)):
        positions = own_gpus(task(len(used), index, CUDA_VISIBLE_DEVICES=seen, SLURM_GPUS_PER_TASK=per_task))
        assert [seen.split(",")[position] for position in positions] == own.split(",")


@pytest.mark.parametrize("others", [{}, {"CUDA_VISIBLE_DEVICES": "0,1", "JAX_LOCAL_DEVICE_IDS": "0,1"}])
def test_jax_chooses_where_no_gpu_is_listed_or_the_user_chose(others):
    assert own_gpus(task(2, 1, **others)) is None


def test_jax_is_told_the_steps_count_and_the_tasks_gpu(monkeypatch):
    told = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda **given: told.update(given))
    monkeypatch.setattr(jax.distributed, "shutdown", lambda: None)
    for name, value in task(2, 1, CUDA_VISIBLE_DEVICES="1").items():
        monkeypatch.setenv(name, value)
    with joined(find_cluster(None, None, None)):
        assert (told["num_processes"], told["process_id"], told["local_device_ids"]) == (2, 1, [0])
