"""Training in several processes through `jax.distributed`, started by hand or by SLURM."""

import atexit
import ipaddress
import json
import os
import re
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from cbo_cli.terminal.output import note
from core.errors import InputError, RunError
from core.learning.training import DivergedError

_IN_A_STEP = ("SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID")
_VISIBLE_GPUS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")

JOIN_SECONDS = 300
HEARTBEAT_SECONDS = 30


def task_place(environment: Mapping[str, str]) -> tuple[int, int]:
    """Return how many tasks `srun` started together, and this one's index; outside `srun`, (1, 0).

    The job step's count is preferred, because SLURM_NTASKS may count the whole allocation, as under `salloc`.
    """
    if not all(name in environment for name in _IN_A_STEP):
        return 1, 0
    counter = "SLURM_STEP_NUM_TASKS" if "SLURM_STEP_NUM_TASKS" in environment else "SLURM_NTASKS"
    size, index = _number(environment, counter), _number(environment, "SLURM_PROCID")
    if index >= size:
        raise InputError(
            f"SLURM_PROCID is {index}, but {counter} is {size}. Start the command with srun, or unset them."
        )
    return size, index


def own_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Return this task's GPUs, as positions among those that it can see, or None to let JAX choose.

    JAX takes position SLURM_LOCALID, which is right only if each task sees all of its node's GPUs. With
    --gpus-per-task or --gpu-bind it sees fewer.
    """
    visible = next((environment[name] for name in _VISIBLE_GPUS if environment.get(name)), None)
    if visible is None or environment.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    count, share = len(visible.split(",")), _gpus_per_task(environment)
    first = _number(environment, "SLURM_LOCALID") * share
    return sorted({position % count for position in range(first, first + share)})


def _gpus_per_task(environment: Mapping[str, str]) -> int:
    """Parse SLURM_GPUS_PER_TASK, which is a count, or types with counts such as `a100:2,v100:1`."""
    counts = [part.rpartition(":")[2] for part in environment.get("SLURM_GPUS_PER_TASK", "").split(",")]
    return max(sum(int(count) for count in counts if count.isdecimal()), 1)


def _number(environment: Mapping[str, str], name: str) -> int:
    if not environment[name].isdecimal():
        raise InputError(f"{name} must be a whole number, not {environment[name]!r}. Unset it.")
    return int(environment[name])


@dataclass(frozen=True)
class Cluster:
    """This process's index among `size` processes. Several without a `coordinator` were started by SLURM."""

    size: int = 1
    index: int = 0
    coordinator: str | None = None

    @property
    def writes(self) -> bool:
        return self.index == 0

    def gather(self, data: bytes) -> list[bytes]:
        """Return the `data` of every process, in order. All of them must call this at the same point."""
        if self.size == 1:
            return [data]
        lengths = multihost_utils.process_allgather(np.int32(len(data)))
        padded = np.frombuffer(data.ljust(lengths.max() + 1, b"\0"), np.uint8)
        rows = multihost_utils.process_allgather(padded)
        return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]

    @contextmanager
    def together(self) -> Iterator[None]:
        """If any process raises `InputError` in this block, raise it in all of them."""
        if self.size == 1:
            yield
            return
        refusal = ""
        try:
            yield
        except InputError as error:
            refusal = f"Process {self.index}: {error}"
        for message in map(json.loads, self.gather(json.dumps(refusal).encode())):
            if message:
                raise InputError(message)


def find_cluster(coordinator: str | None, size: int | None, index: int | None) -> Cluster:
    """Return the cluster that the flags describe, or else the one that `srun` started, or this process."""
    if coordinator is None and size is None and index is None:
        return Cluster(*task_place(os.environ))
    if coordinator is None or size is None or index is None:
        raise InputError("--coordinator, --num-processes and --process-id go together. Give all three.")
    if index >= size:
        raise InputError(
            f"--process-id counts from 0, so with --num-processes {size} it must be below {size}."
        )
    _host_and_port(coordinator)
    return Cluster(size, index, coordinator)


@contextmanager
def joined(cluster: Cluster) -> Iterator[None]:
    """Connect the processes for the length of the block. It must begin before JAX computes anything."""
    if cluster.size == 1:
        yield
        return
    _connect(cluster)
    try:
        yield
    except (InputError, DivergedError):  # Every process raises these, so all can shut down in order.
        jax.distributed.shutdown()
        raise
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        atexit.register(_leave, 1)
        if not re.search("gloo|nccl|unavailable|deadline_exceeded", str(error), re.IGNORECASE):
            raise
        raise RunError(
            f"Lost contact with another process ({str(error).splitlines()[0]}). "
            "Start them all again with --resume."
        ) from error
    except (RunError, OSError, MemoryError, KeyboardInterrupt) as error:
        atexit.register(_leave, 130 if isinstance(error, KeyboardInterrupt) else 1)
        raise
    jax.distributed.shutdown()


def _connect(cluster: Cluster) -> None:
    # Left to itself, JAX probes for cloud clusters, and takes over SIGTERM so that `scancel` is ignored.
    jax.config.update("jax_enable_preemption_service", False)
    place: dict[str, Any]
    if cluster.coordinator:
        place = {
            "cluster_detection_method": "deactivate",
            "coordinator_address": cluster.coordinator,
            "coordinator_bind_address": _listening_address(cluster.coordinator) if cluster.writes else None,
        }
    else:
        place = {"cluster_detection_method": "slurm", "local_device_ids": own_gpus(os.environ)}
    note(f"Process {cluster.index} of {cluster.size}: waiting up to {JOIN_SECONDS} s for the others.")
    try:
        jax.distributed.initialize(
            num_processes=cluster.size,
            process_id=cluster.index,
            initialization_timeout=JOIN_SECONDS,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            shutdown_timeout_seconds=HEARTBEAT_SECONDS,
            **place,
        )
    except jax.errors.JaxRuntimeError as error:
        raise RunError(f"Cannot join the other processes ({error}). Check --coordinator.") from error


def _leave(code: int) -> None:
    """Exit without JAX's own exit hook, which would wait for processes that are waiting for this one."""
    sys.stderr.flush()
    os._exit(code)


def _host_and_port(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):([0-9]{1,5})", address)
    if not match or not 0 < int(match[3]) < 2**16:
        raise InputError(f"--coordinator must be HOST:PORT, such as 10.0.0.1:7700, not {address!r}.")
    return match[1] or match[2], int(match[3])


def _listening_address(coordinator: str) -> str | None:
    """Return the address for the coordinator to listen on, or None for every interface.

    An IP address is used as given. A host name gets every interface, since its own machine may resolve it to
    loopback.
    """
    host, port = _host_and_port(coordinator)
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return None
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:  # JAX crashes on an address that it cannot listen on.
        socket.create_server((str(address), port), family=family).close()
    except OSError as error:
        raise InputError(
            f"--coordinator {coordinator}: cannot listen there ({error.strerror}). "
            "Give a free port on the machine of process 0."
        ) from error
    return coordinator
