"""The descriptors that `cbo init` drafts."""

import csv
import io

import numpy as np
import pytest

from cbo_cli.logs.guesses import guess_problem
from cbo_cli.logs.load import load_log
from cbo_cli.problems.problem_file import read_problem
from tests.support.cli import cbo_json
from tests.support.logs import saved

CONES = {"=odd": 118.125, "PCy3": 170, "Xé, dry": -1.5, "dppf": 99}
SMILES = dict(zip(CONES, ("CP(C)C", "c1ccccc1", "C1CCCCC1", "CCO"), strict=True))
FLAGS = ("--target", "yield", "--maximize", "--designed")


def screen(ligands=tuple(CONES) * 4, **columns):
    """A log in which each of `columns` is a function of the row's number and its ligand."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["ligand", "temp", *columns, "yield"])
    for at, ligand in enumerate(ligands):
        writer.writerow(
            [ligand, 60 + at * 7 % 13, *(cell(at, ligand) for cell in columns.values()), at * at % 17]
        )
    return text.getvalue()


def drafted(folder, content, knobs=()):
    draft = guess_problem(saved(folder, content), "yield", "maximize", knobs, True)
    return {each.name: list(each.columns) for each in draft.described}, draft.log.problem.knob_names


def test_the_draft_reads_back_as_the_log_has_it_and_overwrites_nothing(tmp_path):
    log = saved(
        tmp_path, screen(cone=lambda _, ligand: CONES[ligand], smiles=lambda _, ligand: SMILES[ligand])
    )
    mine, out = saved(tmp_path, "mine", "p-ligand.csv"), tmp_path / "p.toml"
    document = cbo_json("init", log, "--out", out, *FLAGS, "--knob", "ligand", "--knob", "temp")
    assert (mine.read_text(), document["descriptors"]) == (
        "mine",
        {"ligand": str(tmp_path / "p-ligand-2.csv")},
    )
    assert "'=odd,118.1250,CP(C)C" in (tmp_path / "p-ligand-2.csv").read_text("utf-8")
    assert "guess = " in document["text"]
    problem = read_problem(out)
    (table,) = problem.descriptors
    assert dict(zip(table.labels, table.values[:, 0], strict=True)) == CONES
    assert load_log(log, problem).history.names == ("ligand", "temp", "yield")


def test_a_context_gets_descriptors_too(tmp_path):
    log, out = saved(tmp_path, screen(cone=lambda _, ligand: CONES[ligand])), tmp_path / "p.toml"
    cbo_json("init", log, "--out", out, *FLAGS, "--knob", "temp", "--context", "ligand")
    problem = read_problem(out)
    assert (problem.context, problem.descriptors[0].name, problem.ignore) == (
        ("ligand",),
        "ligand",
        ("cone",),
    )


@pytest.mark.parametrize("repeats", [3, 6])
@pytest.mark.parametrize("name", ["SMILES", "ligand_smiles"])
def test_descriptors_are_no_knobs(tmp_path, repeats, name):
    columns = {name: lambda _, ligand: SMILES[ligand], "cone": lambda _, ligand: CONES[ligand]}
    found = drafted(tmp_path, screen(tuple(CONES) * repeats, **columns))
    assert found == ({"ligand": [name, "cone"]}, ("ligand", "temp"))


def test_what_is_constant_for_another_reason_is_no_descriptor(tmp_path):
    means = {name: np.mean([at * at % 17 for at in range(first, 16, 4)]) for first, name in enumerate(CONES)}
    columns = {name: lambda _, ligand: CONES[ligand] for name in ("best yield", "ligand id", "loading")}
    content = screen(**columns, average=lambda _, ligand: means[ligand])
    assert not drafted(tmp_path, content, ("ligand", "temp", "loading"))[0]
    # One control was repeated, and every other ligand was run once.
    content = screen(["A"] * 8 + list("BCDEF"), time=lambda at, _: max(at, 7) * 1.5)
    assert not drafted(tmp_path, content, ("ligand", "temp"))[0]
