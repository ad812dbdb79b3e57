"""Hidden causes in what the commands read and say."""

import numpy as np
import pytest

from cbo_cli import Study
from cbo_cli.problems.problem_file import system_from_toml, system_to_toml
from tests.support.cli import cbo, cbo_json
from tests.support.studies import problem_text, refusal, write_log

KNOBS = "x = [-3, 3]\nz = [-3, 3]"
SYSTEM = """
[equations]
u = "normal(0, 1)"
x = "u + normal(0, 0.1)"
z = "normal(0, 1)"
y = "2 * u - x + z + normal(0, 0.2)"
"""


def rows(experiments):
    """The rows of `SYSTEM`, in which y rises with x, though setting x lowers it."""
    generator = np.random.default_rng(0)
    for at in range(300 + experiments):
        u, own, z, noise = generator.normal(size=4).tolist()
        x = u + 0.1 * own if at < 300 else generator.uniform(-3, 3)
        yield {"x": x, "z": z, "y": 2 * u - x + z + 0.2 * noise, "intervention": "x" * (at >= 300)}


def stated(pairs, settings=""):
    return f"{problem_text(KNOBS, settings)}\n[graph]\nconfounded = {pairs}\n"


def inputs(folder, experiments, text=None):
    (folder / "problem.toml").write_text(text or problem_text(KNOBS, ""), encoding="utf-8")
    return write_log(folder / "log.csv", list(rows(experiments))), "--problem", folder / "problem.toml"


@pytest.mark.parametrize("command", ["suggest", "explain"])
def test_a_hidden_cause_that_experiments_show_is_reported_once(tmp_path, command):
    arguments = inputs(tmp_path, 40)
    answer = cbo_json(command, *arguments)
    assert answer["confounded"]["x"] > 0.9 and answer["confounded"]["z"] < 0.5
    assert answer["confounded"] == Study(arguments[0], arguments[2], policy="greedy").confounded()
    (caution,) = (text for text in answer["cautions"] if "follow the experiments" in text)
    assert caution.startswith("Setting x does not")
    assert "Sharing a hidden cause with y, by probability: x " in cbo(command, *arguments).stdout


def test_explain_and_the_report_show_both_sides(tmp_path):
    arguments = inputs(tmp_path, 40)
    effects = cbo_json("explain", *arguments)["effects"]
    assert (
        effects["x"]["comparison"]["experiments"]["mean"]
        < 0
        < effects["x"]["comparison"]["observations"]["mean"]
    )
    assert effects["z"]["comparison"]["experiments"] is None
    assert cbo("suggest", *arguments, "--report", tmp_path / "report.html").code == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (cbo("explain", *arguments).stdout, page):
        assert "rises: +" in text and "falls: -" in text and "No experiment has varied it." in text
    assert "Likely hidden causes (1)" in page


def test_an_untested_association_is_not_news(tmp_path):
    result = cbo("explain", *inputs(tmp_path, 0))
    assert result.code == 0
    assert "Sharing a hidden cause" not in result.stdout and "beside experiments" not in result.stdout


def test_a_stated_hidden_cause_is_certain_and_gets_no_caution(tmp_path):
    answer = cbo_json("suggest", *inputs(tmp_path, 40, stated('[["y", "x"]]')))
    assert answer["confounded"]["x"] == 1
    assert not any("follow the experiments" in text for text in answer["cautions"])


def test_a_stated_name_is_matched_to_the_log_whatever_its_case(tmp_path):
    _, _, problem = inputs(tmp_path, 0, stated('[["Load", "y"]]'))
    study = Study([row | {"load": row["y"] % 1} for row in rows(0)], problem, policy="greedy")
    assert study.hidden_causes()["Load", "y"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (stated('[["x", "pH"]]'), "no column 'pH'"),
        (stated('[["x", "x"]]'), "with itself"),
        (stated('[["x", "y", "z"]]'), "must be two names"),
        (stated('["x", "y"]'), "Each pair in `confounded`"),
        (stated('[["x", "y"]]', "designed = true"), "nothing causes it"),
        (stated('[["x", "u"]]', 'hidden = ["u"]') + SYSTEM, "'u' is hidden"),
    ],
    ids=range(6),
)
def test_a_pair_that_cannot_be_is_refused(tmp_path, text, message):
    assert message in refusal("suggest", *inputs(tmp_path, 0, text))


def test_a_system_file_keeps_its_pairs_and_optimize_reports_them(tmp_path):
    text = stated('[["x", "y"]]', 'hidden = ["u"]') + SYSTEM
    assert system_from_toml(system_to_toml(system_from_toml(text))).problem.confounded == (("x", "y"),)
    (tmp_path / "system.toml").write_text(text, encoding="utf-8")
    assert cbo_json("optimize", "--system", tmp_path / "system.toml", "--trials", 2)["confounded"]["x"] == 1


@pytest.mark.parametrize("command", ["suggest", "explain"])
@pytest.mark.parametrize("flags", [(), ("--designed",)])
def test_with_nothing_measured_the_keys_stay(tmp_path, command, flags):
    log = write_log(tmp_path / "log.csv", [{"x": 1, "y": "PENDING"}])
    answer = cbo_json(command, log, "--target", "y", "--maximize", "--knob", "x=0:3", *flags)
    assert list(answer["confounded"]) == ["x"] and 0 <= answer["confounded"]["x"] < 0.5
