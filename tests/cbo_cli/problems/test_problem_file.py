"""Problem and system files."""

import re
import tomllib
from contextlib import suppress

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from cbo_cli.problems.problem_file import read_problem, read_system, system_from_toml, system_to_toml
from core.errors import InputError
from core.problem import Knob, Limit, Mixture, Problem
from core.systems.builtin import BUILTIN
from tests.support.logs import FIXTURES, saved
from tests.support.properties import seeded

PROBLEM = (FIXTURES / "problem_v1.toml").read_text(encoding="utf-8")
SYSTEM = (FIXTURES / "system_v1.toml").read_text(encoding="utf-8")
FULL_SYSTEM = (
    PROBLEM.replace('"water", "ethanol"', "1, 2")
    + "[equations]\n"
    + "".join(f'"{name}" = "1"\n' for name in ("a", "b", "n", "solvent", "T (°C)", "purity", "yield"))
)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_key_of_a_problem(tmp_path, codec):
    path = saved(tmp_path, PROBLEM.replace("\n", "\r\n").encode(codec), "problem.toml")
    assert read_problem(path) == Problem(
        "yield",
        "maximize",
        (
            Knob("a", 0, 1),
            Knob("b", 0, 0.5, cost=2),
            Knob("n", 1, 4, integer=True),
            Knob("solvent", choices=("water", "ethanol")),
            Knob("T (°C)", choices=(90, 105.5)),
        ),
        max_set_size=3,
        ignore=("run id",),
        required=(("a", "purity"),),
        forbidden=(("yield", "purity"),),
        limits=(Limit("purity", 90),),
        mixtures=(Mixture(("a", "b"), 1),),
    )


def test_a_system_file_is_also_a_problem_file():
    system = read_system(str(FIXTURES / "system_v1.toml"))
    assert [name for name, _ in system.equations] == ["U", "Z", "Y"] and system.variables == ("Y", "Z")
    assert read_problem(FIXTURES / "system_v1.toml") == Problem("Y", "minimize", (Knob("Z", -5, 20),))


def test_systems_survive_being_written():
    for system in (*map(read_system, BUILTIN), system_from_toml(FULL_SYSTEM)):
        assert system_from_toml(system_to_toml(system)) == system


def test_an_unknown_system_lists_the_built_in_ones():
    with pytest.raises(InputError, match="psa, synthetic, toy"):
        read_system("tyo")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version 2"),
        ("target", "traget", "'traget' at the top level. Did you mean 'target'"),
        ('goal = "maximize"', "", "`goal` is missing"),
        ('"maximize"', '"max"', "not 'max'"),
        ('"yield"\n', "“yield”\n", "line 2.*“yield”"),
        ("size = 3", "size =\xa03", r"invisible character \(no-break space\)"),
        ("version = 1", "```toml", "only mark code"),
        ("size = 3", "size = true", "`max_set_size` must be a whole number, not true"),
        ("designed = false", 'designed = "no"', "true or false"),
        ('["run id"]', '"run id"', "`ignore` must be a list"),
        ("a = [0, 1]", "designed = true", "Move it above"),
        ("a = [0, 1]", 'a = ["x", "y"]', "choices"),
        ("a = [0, 1]", "a = [0, 1, 2]", "two numbers"),
        ("a = [0, 1]", "a = [0, nan]", "finite"),
        ("a = [0, 1]", f"a = [0, {10**400}]", "too large"),
        ("a = [0, 1]", "a = {}", "either `range` or `choices`"),
        ("a = [0, 1]", "a.b = [0, 1]", "quote a name with dots"),
        ("a = [0, 1]", "a = " + "[" * 5000, "nest too deeply"),
        ("cost", "price", "'price' in knob 'b'"),
        ('"water", "ethanol"', "", "at least one choice"),
        ("105.5] }", "105.5], integer = true }", "goes with a range"),
        ('[["a", "purity"]]', '["a", "purity"]', "Each edge in `required`"),
        ("forbidden", "banned", r"'banned' in \[graph\]"),
        ("min = 90", "low = 90", "'low' in the limit"),
        ("[[mixtures]]", "[mixtures]", r"\[\[mixtures\]\]"),
        ("total = 1", "", "`total` is missing"),
        ("total = 1", "total = 1\n[equations]\na = 1", "formula in quotes"),
        ("total = 1", "#" * 2**20, "larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"problem.toml.*{message}"):
        read_problem(saved(tmp_path, PROBLEM.replace(old, new, 1), "problem.toml"))


def slots(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


KEYS = st.sampled_from(["a", "yield", "range", "choices", "min", "knobs", "total", ""])
SCALARS = KEYS | st.booleans() | st.integers() | st.floats() | st.dates() | st.text(max_size=5)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=4)


@seeded(250)
@given(st.data(), VALUES)
def test_any_value_anywhere_gives_a_system_or_an_input_error(data, value):
    document = tomllib.loads(FULL_SYSTEM)
    places = list(slots(document))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    node[key] = value
    try:
        system = system_from_toml(tomli_w.dumps(document))
    except InputError:
        return
    assert system_from_toml(system_to_toml(system)) == system


@seeded(150)
@given(st.integers(0, len(SYSTEM)), st.integers(0, 9), st.text(max_size=4))
def test_any_slip_of_the_pen_gives_a_system_or_an_input_error(start, length, text):
    with suppress(InputError):
        system = system_from_toml(SYSTEM[:start] + text + SYSTEM[start + length :])
        assert system.problem.target in system.variables


def test_the_documented_files_are_valid(tmp_path):
    page = (FIXTURES.parents[1] / "docs" / "problems.md").read_text(encoding="utf-8")
    problem, objectives, errors, rules, system = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert len(read_problem(saved(tmp_path, problem, "problem.toml")).knobs) == 5
    assert len(read_problem(saved(tmp_path, objectives, "objectives.toml")).goals) == 3
    assert len(read_problem(saved(tmp_path, errors, "errors.toml")).errors) == 1
    assert len(read_problem(saved(tmp_path, rules, "rules.toml")).constraints) == 2
    assert system_from_toml(system) == system_from_toml(SYSTEM)
