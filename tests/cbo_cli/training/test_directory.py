"""Damaged files, full disks, kills, and the stored format."""

import errno
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cbo_cli.problems.problem_file import read_system
from cbo_cli.storage import checkpoint_file
from cbo_cli.storage.checkpoint_file import FILE_NAME, Checkpoint, decode, encode, read_checkpoint
from cbo_cli.storage.stored_policies import PRETRAINED, load_policy
from cbo_cli.training.config_file import Recipe
from cbo_cli.training.directory import RunDirectory, load_run
from core.errors import InputError
from core.policy.architectures import template_state
from core.policy.policies import RULES
from tests.support.cli import cbo, cbo_json
from tests.support.runs import FIXTURES, contents, metrics_of, train_arguments


def newer(data):
    with pytest.MonkeyPatch.context() as patch:
        checkpoint = decode(data, "it")
        patch.setattr(checkpoint_file, "VERSION", 99)
        return encode(checkpoint)


def of_another_network(data):
    checkpoint = decode(data, "it")
    arrays = {
        name: array[:-1] if "params/head" in name else array for name, array in checkpoint.arrays.items()
    }
    return encode(Checkpoint(checkpoint.header, arrays))


@pytest.mark.parametrize(
    ("name", "damage", "named"),
    [
        (FILE_NAME, lambda data: b"", "truncated"),
        (FILE_NAME, lambda data: data[:-9], "truncated"),
        (FILE_NAME, lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
        (FILE_NAME, lambda data: data.replace(rb"\"step\": 3", rb"\"step\": 2"), "checksum"),
        (FILE_NAME, newer, "version 99"),
        (FILE_NAME, of_another_network, "does not fit"),
        ("config.toml", lambda data: data.replace(b"steps = 60", b"steps = 70"), "about steps"),
        ("system-1.toml", lambda data: data.replace(b"2 * A", b"3 * A"), "about system"),
        ("metrics.jsonl", lambda data: data[: data.index(b"\n") + 1], "line 2"),
        ("environment.json", lambda data: data[:9], "damaged"),
    ],
)
def test_a_damaged_run_is_refused_and_left_alone(name, damage, named, interrupted):
    (interrupted / name).write_bytes(damage((interrupted / name).read_bytes()))
    before = contents(interrupted)
    result = cbo("train", "--out", interrupted, "--resume")
    assert result.code == 2
    assert named in result.stderr
    assert contents(interrupted) == before
    if name == FILE_NAME:
        with pytest.raises(InputError, match=named):
            load_policy(str(interrupted))


def test_no_flipped_bit_goes_unnoticed():
    data, generator = (FIXTURES / "v1" / FILE_NAME).read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(data[:8], "little")
    for at in [*range(8), *generator.integers(header, size=200), *generator.integers(header, len(data), 50)]:
        with pytest.raises(InputError):
            decode(data[:at] + bytes([data[at] ^ 1 << generator.integers(8)]) + data[at + 1 :], "it")


def test_a_full_disk_costs_only_the_steps_since_the_checkpoint(interrupted, unbroken):
    before, limits = contents(interrupted), resource.getrlimit(resource.RLIMIT_FSIZE)
    # First the metrics do not fit, and then the checkpoint.
    for room, name in ((len(before["metrics.jsonl"]) + 9, "metrics.jsonl"), (20_000, FILE_NAME)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            result = cbo(*train_arguments(interrupted, "--resume"))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert result.code == 1
        assert f"Cannot write {interrupted / name}" in result.stderr
        assert contents(interrupted) | {"metrics.jsonl": b""} == before | {"metrics.jsonl": b""}
    cbo_json(*train_arguments(interrupted, "--resume"))
    assert contents(interrupted) == contents(unbroken[0])


def test_a_disk_that_is_full_from_the_start_leaves_no_folder(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    result = cbo(*train_arguments(tmp_path / "run"))
    assert result.code == 1
    assert "No space left" in result.stderr
    assert not list(tmp_path.iterdir())


def test_fifty_kills_at_random_moments_lose_nothing(tmp_path):
    script = Path(__file__).with_name("kill_repeatedly.py")
    done = subprocess.run(
        [sys.executable, script, tmp_path, "50"], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    reference, *killed = sorted(tmp_path.iterdir())
    assert [row["reward"] for row in metrics_of(reference)] == [n * (n + 1) / 2 for n in range(1, 41)]
    assert killed
    for folder in killed:
        assert contents(folder) == contents(reference)


def test_a_run_of_format_version_1_is_still_read(tmp_path):
    folder = shutil.copytree(FIXTURES / "v1", tmp_path / "run")
    run = load_run(folder)
    assert (run.step, run.recipe.config.network, run.recipe.systems[0].variables) == (
        3,
        "basic",
        tuple("ABCY"),
    )
    assert cbo_json("train", "--out", folder, "--resume", "--unseen", 32)["resumed_from"] == 3
    assert metrics_of(folder) == metrics_of(FIXTURES / "v1")


def test_policies_by_name_and_by_folder(interrupted, unbroken, tmp_path):
    assert load_policy("ucb") is RULES["ucb"]
    warnings = []
    policy = load_policy(str(unbroken[0]), warnings.append)
    stored = read_checkpoint(unbroken[0]).arrays["carry/learner/params/head/w"]
    assert np.array_equal(policy.params["head"]["w"], stored)
    assert not policy.knows_aims
    assert np.isfinite(load_policy("pretrained", warnings.append)(template_state())).all()
    assert load_policy("pretrained").knows_aims == (load_run(PRETRAINED).recipe.config.final_weight > 0)
    assert not warnings
    load_policy(str(interrupted), warnings.append)
    assert "only 3 of its 60 steps" in warnings[0]
    for spec in ("greedier", "", str(tmp_path)):
        with pytest.raises(InputError, match="cbo train"):
            load_policy(spec)


def test_a_run_finds_the_candidates_of_its_system(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "allowed.csv").write_text("x\n0\n0.5\n1\n")
    (tmp_path / "system.toml").write_text(
        'target = "y"\ngoal = "maximize"\ndesigned = true\ncandidates = "allowed.csv"\n'
        '[knobs]\nx = [0, 1]\n[equations]\ny = "x + normal(0, 1)"\n'
    )
    systems, directory = (read_system("system.toml"),), RunDirectory(tmp_path / "run")
    directory.create(Recipe(systems=systems))
    assert directory.recipe().systems == systems
