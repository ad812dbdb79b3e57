"""Descriptors and guesses in problem files, and the labels of a log that they describe."""

import csv
import shutil
import sys

import numpy as np
import pytest

from cbo_cli.logs.values import checked_context
from cbo_cli.problems.descriptors_file import read_descriptors
from cbo_cli.problems.problem_file import read_problem, read_system, system_from_toml, system_to_toml
from core.errors import InputError
from core.problem import Descriptors, Knob, Problem
from tests.support.logs import FIXTURES, column, loaded, noticed, saved
from tests.support.workbooks import written

LIGANDS = ("PMe3", "XPhos", "NA", "None")
STORED = FIXTURES / "knowledge_v1.toml"


def read(folder, content, choices=()):
    return read_descriptors(saved(folder, content, "table.csv"), "ligand", choices)


def changed(folder, old, new):
    for table in FIXTURES.glob("knowledge_v1_*.csv"):
        shutil.copy(table, folder)
    assert old in STORED.read_text()
    return read_problem(saved(folder, STORED.read_text().replace(old, new), "problem.toml"))


def test_every_key_of_a_stored_problem():
    nan = np.nan
    assert read_problem(STORED) == Problem(
        "yield",
        "maximize",
        (
            Knob("ligand", choices=LIGANDS, guess=("XPhos", "NA")),
            Knob("base", choices=("KOH", "DBU"), guess="DBU"),
            Knob("temp", 60, 120, guess=100),
        ),
        designed=True,
        context=("substrate",),
        descriptors=(
            Descriptors(
                "ligand", LIGANDS, ("cone", "charge"), [[118, -0.25], [210, 0.5], [1, nan], [nan, nan]]
            ),
            Descriptors("substrate", ("1", "2", "007", "New one"), ("sigma",), [[0.1], [-0.3], [0.4], [0.7]]),
            Descriptors("base", ("KOH", "DBU"), ("pKa", "size"), [[15.7, 1], [0.5, nan]]),
        ),
    )


def test_a_written_system_keeps_its_guesses_and_needs_no_other_file(tmp_path):
    shutil.copy(FIXTURES / "knowledge_v1_ligands.csv", tmp_path)
    text = STORED.read_text().partition("[descriptors]")[0].replace('context = ["substrate"]', "")
    system = read_system(str(saved(tmp_path, text + '[equations]\nyield = "temp"', "system.toml")))
    text = system_to_toml(system)
    assert system_from_toml(text) == system and ".csv" not in text


def test_choices_narrow_the_labels_and_set_their_spelling(tmp_path):
    problem = changed(tmp_path, 'guess = ["XPhos", "NA"]', 'choices = ["xphos", "PMe3"]')
    assert problem.knob("ligand").choices == ("xphos", "PMe3")
    assert problem.descriptors[0].labels == ("PMe3", "xphos", "NA", "None")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('guess = ["XPhos", "NA"]', 'choices = ["SPhos"]', "ligands.csv has no row for 'SPhos'"),
        ('guess = ["XPhos", "NA"]', "range = [0, 1]", "descriptors are for labels"),
        ('guess = ["XPhos", "NA"]', "choices = [1, 2]", "put any choices in quotes"),
        ('"NA"]', '"SPhos"]', "the guess 'SPhos' is not among its choices"),
        ('"NA"]', "true]", "each guess must be text in quotes or a number"),
        ("guess = 100", "guess = 130", "from 60 to 120"),
        ("guess = 100", "guess = true", "`guess` must be a number, a label or a list"),
        ("substrate = ", "ligand = ", "keep one"),
        ("substrate = ", "lot = ", "'lot' is neither a knob nor listed under `context`"),
        ("[0.5, nan]", "[0.5]", "the row 'DBU' needs a label, and a number or nan for each"),
        ("[0.5, nan]", '[0.5, "x"]', "the row 'DBU' must be a number"),
        ("v1_substrates", "absent", "knowledge_absent.csv"),
    ],
)
def test_a_faulty_key_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        changed(tmp_path, old, new)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ligand,a\nA,1\nB,2\nA ,3", "row 4, column 'ligand': 'A' is in row 2 already"),
        ("ligand,a\nA,1\n,2", "row 3, column 'ligand': the label is blank"),
        ("ligand,a\nA,1\nB,big\nC,3", "row 3, column 'a': 'big' is not a number"),
        ("ligand,a\nA,1\nB,inf", "row 3, column 'a'"),
        ("ligand,a,a\nA,1,2", "two columns are named 'a'"),
        ("ligand,maker\nA,Acme\nB,Bolt", "needs columns of numbers"),
        ("ligand,a", "holds no descriptors"),
        ("ligand,smiles\nA,CCO\nB,C1CC", "row 3, column 'smiles': 'C1CC' is not valid SMILES"),
        ("ligand,smiles\nA,CC O", "row 2, column 'smiles'"),
        pytest.param("ligand,a\n" + "".join(f"L{at},1\n" for at in range(2001)), "2,001 labels", id="long"),
    ],
)
def test_a_faulty_table_is_refused_with_its_row(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "content",
    [
        "Measured in May\n\nligand;maker;a\nA;Acme;1,5\nB;Bolt;2\nC;Acme;3\nD;Acme;3,5\nE;Bolt;10",
        ",ligand,a\n0,A,1.5\n1,B,2\n2,C,3\n3,D,3.5\n4,E,10",
        ",a\nA,1.5\nB,2\nC,3\nD,3.5\nE,10",
        [["ligand", "a"], *zip("ABCDE", (1.5, 2, 3, 3.5, 10), strict=True)],
    ],
    ids=["semicolons", "index", "labels as index", "workbook"],
)
def test_any_form_of_a_log_is_read_and_no_row_is_taken_for_a_total(tmp_path, content):
    expected = Descriptors("ligand", tuple("ABCDE"), ("a",), [[1.5], [2], [3], [3.5], [10]])
    if isinstance(content, list):
        written(tmp_path / "book.xlsx", content)
        content = (tmp_path / "book.xlsx").read_bytes()
    assert read(tmp_path, content) == expected


def test_a_table_may_be_wider_than_a_log(tmp_path):
    values = np.arange(4000).reshape(2, 2000) / 8
    rows = [["ligand", *(f"d{at}" for at in range(2000))], ["A", *values[0]], ["B", *values[1]]]
    table = read(tmp_path, "\n".join(",".join(map(str, row)) for row in rows))
    np.testing.assert_array_equal(table.values, values)


def test_rdkit_describes_smiles_however_they_are_written(tmp_path):
    table = read(tmp_path, "ligand,SMILES\nethanol,CCO\nsame,OCC\nbenzene,c1ccccc1\nnothing,")
    weights = table.values[:, table.columns.index("MolWt")]
    assert weights[[0, 2]] == pytest.approx([2 * 12.011 + 6 * 1.008 + 15.999, 6 * (12.011 + 1.008)])
    np.testing.assert_array_equal(table.values[0], table.values[1])
    assert np.isnan(table.values[3]).all() and noticed(table, "Nothing describes 'nothing'")


def test_many_molecules_are_cached_and_a_damaged_entry_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("CBO_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("cbo_cli.problems.molecules._FEWEST_CACHED", 2)
    first = read(tmp_path, "smiles\nCCO\nCCN")
    (entry,) = (tmp_path / "molecules").iterdir()
    entry.write_bytes(entry.read_bytes()[:200])
    assert read(tmp_path, "smiles\nCCO\nCCN") == first
    monkeypatch.delattr("cbo_cli.problems.molecules.CalcMolDescriptors")
    assert read(tmp_path, "smiles\nCCO\nCCN") == first


def test_only_a_table_without_numbers_needs_rdkit(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "cbo_cli.problems.molecules", raising=False)
    monkeypatch.setitem(sys.modules, "rdkit", None)
    assert read(tmp_path, "ligand,smiles,a\nA,CCO,1").columns == ("a",)
    with pytest.raises(InputError, match="`chem` extra"):
        read(tmp_path, "ligand,smiles,a\nA,CCO,")


def test_a_log_takes_the_labels_of_the_descriptors(tmp_path):
    problem = read_problem(STORED)
    header = "substrate,ligand,base,temp,yield\n"
    log = loaded(tmp_path, header + "007,NA,KOH,60,1\n2,xphos,KOH,70,2\n2,None,DBU,80,3", problem)
    assert (log.history.levels["substrate"], column(log, "ligand")) == (("007", "2"), [2, 1, 3])
    for given, label in (("new ONE", "New one"), ("1", "1"), (1, "1"), ("007", "007")):
        assert checked_context(problem, log.history, {"substrate": given}) == {"substrate": label}
    with pytest.raises(InputError, match=r"substrates\.csv have no row for '3'"):
        checked_context(problem, log.history, {"substrate": "3"})
    for row, message in (
        ("2,SPhos", "'ligand': .* no row for 'SPhos'"),
        ("9,NA", "'substrate': .* no row for '9'"),
    ):
        with pytest.raises(InputError, match=f"row 3, column {message}"):
            loaded(tmp_path, f"{header}1,NA,KOH,60,1\n{row},KOH,60,1", problem)


def test_published_descriptors_read_as_a_plain_parser_reads_them(shared_data):
    for path in sorted((shared_data / "corpus" / "descriptors").glob("[cs]*.csv")):
        header, *rows = csv.reader(path.open(encoding="utf-8", newline=""))
        table = read_descriptors(path, header[0])
        assert table.labels == tuple(row[0] for row in rows)
        expected = [[float(row[header.index(name)] or "nan") for name in table.columns] for row in rows]
        np.testing.assert_array_equal(table.values, expected)
