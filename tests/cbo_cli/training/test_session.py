"""A resumed run ends with the very bytes of an unbroken one."""

import shutil
import signal
import subprocess
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cbo_cli.storage.checkpoint_file import decode, encode
from cbo_cli.training.trainer import Progress, restore, snapshot
from core.learning import training
from core.simulation.course import Course, Lesson, family_course
from core.systems.families import Family
from tests.support.cli import PROGRAM, cbo, cbo_json
from tests.support.runs import STEPS, contents, small_recipe, train_arguments, wait_for_steps


def test_after_ctrl_c_and_a_torn_line(interrupted, unbroken):
    with (interrupted / "metrics.jsonl").open("a") as stream:
        stream.write('{"step": 5, "rew')
    assert cbo_json(*train_arguments(interrupted, "--resume"))["resumed_from"] == 3
    assert contents(interrupted) == contents(unbroken[0])


def test_after_sigkill_of_a_real_process_that_holds_the_folder(unbroken, tmp_path):
    folder = tmp_path / "run"
    with subprocess.Popen([*PROGRAM, *train_arguments(folder)], stderr=subprocess.PIPE) as process:
        try:
            wait_for_steps(folder, 5, process)
            process.send_signal(signal.SIGSTOP)
            second = cbo(*train_arguments(folder, "--resume"))
        finally:
            process.kill()
    assert second.code == 2
    assert "in use" in second.stderr
    assert cbo_json("train", "--out", folder, "--resume", "--unseen", 32)["resumed_from"] >= 3
    assert contents(folder) == contents(unbroken[0])
    assert list(tmp_path.iterdir()) == [folder]


def test_before_the_first_checkpoint_and_with_other_safeguards(interrupted, unbroken):
    (interrupted / "checkpoint.safetensors").unlink()
    assert cbo_json(*train_arguments(interrupted, "--resume", "--checkpoint-every", 25))["resumed_from"] == 0
    assert contents(interrupted) == contents(unbroken[0])


def test_a_finished_run_only_reports_again(unbroken, tmp_path):
    folder = shutil.copytree(unbroken[0], tmp_path / "moved")
    assert cbo_json(*train_arguments(folder, "--resume"))["resumed_from"] == STEPS
    assert contents(folder) == contents(unbroken[0])


@pytest.mark.parametrize("flags", ["--steps 61", "--seed 1", "--weights parent=0", "--system toy"])
def test_other_settings_are_refused(flags, interrupted):
    before = contents(interrupted)
    result = cbo(*train_arguments(interrupted, "--resume", *flags.split()))
    assert result.code == 2
    assert flags.split()[0] in result.stderr
    assert contents(interrupted) == before


def test_a_state_keeps_its_types_and_the_shapes_of_its_stage():
    """Step 30 of 60 is the last of the first lesson, so its campaigns still have that lesson's size."""
    small, large = (family_course(Family(size, size), 0, size=2) for size in (3, 4))
    lessons = Lesson("small", small.lessons[0].bank, 0.5), Lesson("large", large.lessons[0].bank, 1)
    course, recipe = Course(small.simulator, lessons, small.unseen), replace(small_recipe(), systems=())
    start = training.begin(recipe.config, course, np.arange(5, dtype=np.float32))
    for step, stage in ((30, 0), (31, 1)):
        carry = training.untrained(replace(recipe.config, seed=step), course, stage)
        state = start._replace(step=step, rate_factor=0.1, carry=carry)
        loaded = restore(recipe, course, decode(encode(snapshot(recipe, Progress(state, ("why",)))), "it"))
        assert loaded.rollbacks == ("why",)
        assert jax.tree.structure(loaded.state) == jax.tree.structure(state)
        jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), loaded.state, state)
    choose = jax.jit(
        lambda new: jax.lax.cond(new, lambda: loaded.state.carry.learner, lambda: start.carry.learner)
    )
    assert jax.tree.all(jax.tree.map(jnp.array_equal, choose(True), carry.learner))
