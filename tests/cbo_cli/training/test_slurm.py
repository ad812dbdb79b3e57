"""The environments that SLURM gives a shell and a task."""

import jax
import pytest

from cbo_cli.training import cluster as slurm
from cbo_cli.training.cluster import find_cluster, joined
from core.errors import InputError

ALLOCATION = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4"}
BATCH = ALLOCATION | {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"}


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
    assert slurm.task_place(environment) == place


@pytest.mark.parametrize("environment", [task("four", 0), task(0, 0), task(2, 2)])
def test_an_impossible_place_is_refused(environment):
    with pytest.raises(InputError, match="SLURM_STEP_NUM_TASKS"):
        slurm.task_place(environment)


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
        positions = slurm.own_gpus(
            task(len(used), index, CUDA_VISIBLE_DEVICES=seen, SLURM_GPUS_PER_TASK=per_task)
        )
        assert [seen.split(",")[position] for position in positions] == own.split(",")


@pytest.mark.parametrize("others", [{}, {"CUDA_VISIBLE_DEVICES": "0,1", "JAX_LOCAL_DEVICE_IDS": "0,1"}])
def test_jax_chooses_where_no_gpu_is_listed_or_the_user_chose(others):
    assert slurm.own_gpus(task(2, 1, **others)) is None


def test_jax_is_told_the_steps_count_and_the_tasks_gpu(monkeypatch):
    told = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda **given: told.update(given))
    monkeypatch.setattr(jax.distributed, "shutdown", lambda: None)
    for name, value in task(2, 1, CUDA_VISIBLE_DEVICES="1").items():
        monkeypatch.setenv(name, value)
    with joined(find_cluster(None, None, None)):
        assert (told["num_processes"], told["process_id"], told["local_device_ids"]) == (2, 1, [0])
