"""Related logs and descriptors through the commands, on the made-up coupling whose truth `lab.py` gives."""

import csv
import random
import runpy

import pytest

from cbo_cli import Study
from cbo_cli.campaigns.answers import likeness_listings
from tests.support.cli import cbo, cbo_json


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    cbo_json("example", folder, "--coupling")
    return folder


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_first_log_is_what_the_simulator_gives(lab, monkeypatch):
    first, rows = runpy.run_path(str(lab / "lab.py"))["first"], rows_of(lab / "first.csv")
    monkeypatch.setattr(random, "gauss", random.Random(0).gauss)
    for row in rows:
        assert first(row | {"temperature": float(row["temperature"])}) == {"yield": float(row["yield"])}


@pytest.mark.parametrize("command", ["suggest", "predict", "explain", "validate-model", "optimize"])
def test_every_command_reads_related_logs(lab, tmp_path, command):
    (other := tmp_path / "other.csv").write_text("ligand,area\nL01,3\n")
    log = ["--simulator", f"{lab}/lab.py:second", "--log"] * (command == "optimize") + [tmp_path / "new.csv"]
    more = ["--set", "ligand=L01"] * (command == "predict") + ["--related", lab / "first.csv"]
    result = cbo(command, *log, "--problem", lab / "problem.toml", *more, "--related", other)
    assert result.code == 2 and "other.csv has no values of the target 'yield'" in result.stderr


@pytest.mark.parametrize("command", ["validate-model", "window"])
def test_junit_does_not_overwrite_a_workbook_whose_sheet_is_related(lab, tmp_path, command):
    book = tmp_path / "book.xlsx"
    book.write_bytes(b"kept")
    flags = ("--problem", lab / "problem.toml", "--related", f"{book}#March", "--junit", book)
    result = cbo(command, lab / "first.csv", *flags)
    assert result.code == 2 and "would overwrite an input" in result.stderr


def test_init_checks_a_related_log_and_passes_it_on(lab, tmp_path):
    other, out = tmp_path / "other.csv", tmp_path / "problem.toml"
    flags = ("--target", "yield", "--maximize", "--designed", "--out", out, "--related", other)
    other.write_text("temperature,purity\n80,3\n90,4\n")
    refused = cbo("init", lab / "first.csv", *flags)
    assert refused.code == 2 and "no values of the target" in refused.stderr and not out.exists()
    other.write_text("temperature,yield\n80,3\n90,4\n")
    result = cbo("init", lab / "first.csv", *flags)
    assert result.code == 0 and "Used 2 related rows" in result.stderr
    assert f"--related {other}" in result.stdout


def test_a_new_log_is_started_from_a_related_one_which_is_left_as_it_was(lab, tmp_path):
    first, new = (lab / "first.csv").read_bytes(), tmp_path / "new.csv"
    flags = ("--target", "yield", "--maximize", "--designed", "--related", lab / "first.csv")
    document = cbo_json("suggest", new, *flags, "--policy", "ucb", "--append")
    (row,) = rows_of(new)
    assert (row["ligand"], row["yield"]) == (document["suggestions"][0]["set"]["ligand"], "PENDING")
    assert (lab / "first.csv").read_bytes() == first
    refused = cbo("validate-model", new, *flags, "--junit", lab / "first.csv")
    assert refused.code == 2 and "would overwrite an input" in refused.stderr


def test_a_first_batch_tries_an_untried_ligand_like_the_best_so_far(lab):
    flags = ("--problem", lab / "problem.toml", "--related", lab / "first.csv", "--batch", 4)
    document = cbo_json("suggest", lab / "second.csv", *flags)
    assert {option["set"]["ligand"] for option in document["suggestions"]} & {"L12", "L13"}
    assert [(each["name"], each["rows"]) for each in document["likeness"]] == [(str(lab / "first.csv"), 40)]


def test_explain_names_the_descriptor_that_matters_most(lab):
    arguments = ("explain", lab / "first.csv", "--problem", lab / "problem.toml")
    (found,) = cbo_json(*arguments)["descriptors"]["ligand"]
    assert found["name"] == "donor strength" and found["correlation"]["interval"][0] > 0.5
    assert "donor strength" in cbo(*arguments).stdout


def test_an_alike_and_an_opposite_campaign_are_told_apart(lab):
    rows = rows_of(lab / "first.csv")
    opposite = [row | {"yield": 100 - float(row["yield"])} for row in rows[20:]]
    study = Study(rows[:20], lab / "problem.toml", related={"opposite": opposite, "alike": rows[20:]})
    against, along = (each.correlation.mean for each in study.likeness())
    assert against < 0 < along
    (listing,) = likeness_listings(study)
    assert [row[:2] for row in listing.rows] == [["alike", "20"], ["opposite", "20"]]
