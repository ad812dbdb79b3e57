"""`--plugin`. The commands of docs/research.md take a reward through the compiled loop and the gates."""

import pickle
import re
import shutil
from contextlib import chdir

import numpy as np
import pytest

from cbo_cli import InputError, RunError, Study
from cbo_cli.benchmarks.regret.methods import policy_digest
from cbo_cli.storage.plugin_files import load_plugins
from cbo_cli.storage.stored_policies import load_policy
from cbo_cli.training.config_file import Recipe, configure
from core.policy.architectures import template_state
from tests.support.cli import cbo, cbo_json
from tests.support.paths import ROOT
from tests.support.runs import FIXTURES, SMALL, metrics_of

PLUGIN = FIXTURES.parent / "plugin.py"
SERVED = (
    "train",
    "--config",
    FIXTURES / "served.toml",
    "--rounds",
    1,
    "--unseen",
    2,
    "--learning-rate",
    0.01,
)
OWN = ("--network", "small", "--weights", "useless=5")
ALGORITHM = (
    "from core.learning.algorithms import grpo\nfrom core.learning.types import Algorithm\n"
    "ALGORITHMS = {'mine': Algorithm(grpo.init, lambda plan, hyper, learner, batch: %s)}"
)


def edited(folder, old, new):
    (folder / "edited.py").write_text(PLUGIN.read_text().replace(old, new))
    return folder / "edited.py"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run of the served loop with the plugin's reward and network. Read only."""
    folder = tmp_path_factory.mktemp("plugged") / "run"
    cbo_json(*SERVED, *OWN, "--plugin", PLUGIN, "--jobs", 1, "--out", folder)
    return folder


def test_a_plugins_network_learns_a_plugins_reward(run):
    rows = metrics_of(run)
    assert np.mean([row["share_useless"] for row in rows[:3]]) > 0.6
    assert np.mean([row["reward_useless"] for row in rows[-3:]]) > rows[0]["reward_useless"] + 0.3


def test_the_network_chooses_experiments_as_its_reward_taught(run, tmp_path):
    log, flags = tmp_path / "log.csv", ("--policy", run, "--plugin", PLUGIN)
    system = ("--system", FIXTURES / "system.toml", "--observations", 30, "--trials", 2, "--log", log)
    assert [list(trial["set"]) for trial in cbo_json("optimize", *system, *flags)["trials"]] == [["B"], ["B"]]
    problem = "--target", "Y", "--minimize", "--knob", "A=-2:2", "--knob", "B=-2:2", "--max-set-size", 1
    (suggested,) = cbo_json("suggest", log, *problem, *flags)["suggestions"]
    knobs = dict.fromkeys("AB", (-2, 2))
    study = Study(log, target="Y", goal="minimize", knobs=knobs, max_set_size=1, policy=run, plugins=[PLUGIN])
    assert study.ask()[0].setting == suggested["set"]


def test_the_network_is_the_mlp_that_the_plugin_wrote_and_can_go_to_a_worker(run):
    policy = pickle.loads(pickle.dumps(load_policy(str(run), plugins=load_plugins([PLUGIN]))))
    state = template_state(np, 3, 5)
    state = state._replace(candidates=np.random.default_rng(0).normal(size=state.candidates.shape))
    first, last = policy.params.values()
    expected = np.maximum(state.candidates @ first["w"] + first["b"], 0) @ last["w"] + last["b"]
    assert policy(state) == pytest.approx(expected[:, 0], abs=1e-4)


def test_a_run_never_loads_its_plugin(run):
    for command in (
        ("optimize", "--system", "toy", "--policy", run),
        ("evaluate", run),
        ("train", "--out", run, "--resume"),
        ("train", "--config", run / "config.toml"),
        ("benchmark", "stopping", "--policy", run),
    ):
        result = cbo(*command)
        assert result.code == 2
        assert "--plugin" in result.stderr and re.search("small|useless", result.stderr), command
    with pytest.raises(InputError, match=r"network small.*plugin\.py"):
        Study(target="Y", goal="minimize", knobs={"A": (0, 1)}, policy=run)


def test_an_edit_is_never_passed_over(run, tmp_path):
    softer, warnings = edited(tmp_path, "[:, 0]", "[:, 0] / 2"), []
    policies = [
        load_policy(str(run), warnings.append, load_plugins([file])) for file in (PLUGIN, PLUGIN, softer)
    ]
    assert len(warnings) == 1 and "edited.py has changed" in warnings[0]
    first, again, other = map(policy_digest, policies)
    assert first == again != other
    result = cbo("train", "--out", run, "--resume", "--plugin", softer)
    assert (result.code, "edited.py has changed" in result.stderr) == (2, True)
    with pytest.raises(InputError, match="does not fit"):
        load_policy(str(run), plugins=load_plugins([edited(tmp_path, "32", "33")]))


def test_a_run_keeps_its_components_when_it_is_resumed_with_more_plugins(run, tmp_path):
    (tmp_path / "more.py").write_text("REWARDS = {'another': lambda candidates: candidates.mean}")
    folder, flags = (
        shutil.copytree(run, tmp_path / "run"),
        ("--plugin", tmp_path / "more.py", "--plugin", PLUGIN),
    )
    assert (
        cbo_json("train", "--out", folder, "--resume", "--unseen", 2, "--jobs", 1, *flags)["resumed_from"]
        == 30
    )


def test_a_nan_names_the_plugin(run, tmp_path):
    broken = edited(tmp_path, ".any(-1)", ".any(-1) * float('nan')")
    result = cbo(*SERVED, *OWN, "--plugin", broken, "--jobs", 1, "--out", tmp_path / "out")
    assert result.code == 1
    assert "the useless reward was nan" in result.stderr and "edited.py" in result.stderr
    policy = load_policy(str(run), plugins=load_plugins([edited(tmp_path, "[:, 0]", "[:, 0] / 0")]))
    with pytest.raises(RunError, match=r"network small of the plugin .*edited\.py"):
        policy(template_state())


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        ("x = (", "", "SyntaxError"),
        ("\nimport absent_module", "", "ModuleNotFoundError at line 2"),
        ("raise SystemExit(0)", "", "SystemExit"),
        ("REWARD = {}", "", "adds nothing"),
        ("REWARDS = [len]", "", "dict"),
        ("REWARDS = {'a': 1}", "", "not a function"),
        ("REWARDS = {'a=b': len}", "", "needs a name"),
        ("REWARDS = {'final': len}", "", "built-in reward"),
        ("NETWORKS = {'basic': len}", "", "built-in network"),
        ("ALGORITHMS = {'ppo': len}", "", "built-in algorithm"),
        ("ALGORITHMS = {'mine': len}", "", "Algorithm(init, update)"),
        ("REWARDS = {'useless': len}", "--plugin good.py", "name of one in"),
        ("REWARDS = {'a': lambda c: c.sets.sum(0)}", "", "shape (3,) for 7 candidates"),
        ("REWARDS = {'a': lambda c: 1.0}", "", "a float"),
        ("REWARDS = {'a': lambda c: c.cost}", "", "AttributeError at line 1"),
        ("REWARDS = {'a': lambda c: c.mean if c.trials_left else 0}", "", "TracerBoolConversionError"),
        ("NETWORKS = {'a': lambda s: s.mean}", "--network a", "no parameters"),
        (
            "import haiku as hk\nNETWORKS = {'a': lambda s: hk.Linear(1)(s.candidates)}",
            "--network a",
            "shape",
        ),
        ("import haiku as hk\nNETWORKS = {'a': lambda s: hk.Linear(1)(s.sets)[:, 0]}", "--network a", "Pool"),
        (ALGORITHM % "learner", "--algorithm mine", "a dict of metrics"),
        (ALGORITHM % "(learner, {'loss': 0})", "--algorithm mine", "grad_norm, entropy, kl"),
        (ALGORITHM % "(learner._replace(extra=1), {})", "--algorithm mine", "shapes or types"),
    ],
)
def test_a_faulty_plugin_is_refused_by_name_before_anything_is_written(source, flags, message, tmp_path):
    (tmp_path / "bad.py").write_text(source)
    shutil.copy(PLUGIN, tmp_path / "good.py")
    with chdir(tmp_path):
        result = cbo("train", "--plugin", "bad.py", "--out", "run", *flags.split())
    assert (result.code, "bad.py" in result.stderr, message in result.stderr) == (2, True, True), (
        result.stderr
    )
    assert not (tmp_path / "run").exists()


def test_the_manuals_plugins_fit_together_and_leave_no_trace(tmp_path):
    files = []
    for code in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text("utf-8"), re.DOTALL
    ):
        files.append(tmp_path / f"{len(files)}.py")
        files[-1].write_text(code)
    flags = {"plugin": files, "network": "small", "algorithm": "rloo", "weights": "sparse=0.2"}
    assert str(configure(Recipe(), flags).config.weights).endswith(",curious=0.1,sparse=0.2")
    with pytest.raises(InputError, match="--plugin"):
        configure(Recipe(), {"algorithm": "rloo"})


@pytest.mark.slow
def test_all_three_parts_train_in_the_compiled_loop_and_are_evaluated(tmp_path):
    own = ("--plugin", PLUGIN, *OWN, "--algorithm", "rloo", "--unseen", 32)
    result = cbo_json("train", "--config", SMALL, *own, "--out", tmp_path / "run")
    regret = result["evaluation"]["regret_during"]
    assert result["improved"] and regret["trained"] > regret["untrained"], "it learns to set the useless knob"
    judged = cbo(
        "evaluate", tmp_path / "run", "--plugin", PLUGIN, "--campaigns", 32, "--real-campaigns", 0, "--json"
    )
    assert [check["passed"] for check in judged.json["checks"]] == [True, False, False]


@pytest.mark.slow
def test_workers_play_a_served_ablation_as_one_process_does(run, tmp_path):
    flags = (*SERVED[1:], "--network", "small", "--plugin", PLUGIN, "--seeds", 2, "--jobs", 2)
    result = cbo("ablate", "--vary", "useless=5,0", *flags, "--out", tmp_path / "out", "--json")
    assert metrics_of(tmp_path / "out" / "weights.useless=5" / "seed-0") == metrics_of(run)
    assert result.json["settings"][1]["gains_over"]["weights.useless=5"]["regret_during"]["estimate"] > 0
