import json
import re

import pytest

from cbo_cli.benchmarks.regret.table_files import read_tables
from cbo_cli.benchmarks.regret.tables import select_tasks
from core.errors import InputError
from tests.support.measured_tables import write_folder
from validation.regret.checks import RECORDED_TABLE_SETS, checksum


def describe(folder, name, text):
    (folder / "descriptors").mkdir(exist_ok=True)
    (folder / "descriptors" / name).write_text(text)


def test_descriptors_are_found_in_any_folder_and_cut_to_the_labels_in_use(tmp_path):
    first, second = write_folder(tmp_path / "a", ["one"]), write_folder(tmp_path / "b", ["two"])
    describe(second, "one__base.csv", "base,pka\nNone,0\nTEA,11\nKOH,16\nDBU,13\n")
    one, two = read_tables(first, second, first)
    (table,) = one.descriptors
    assert dict(zip(table.labels, table.values[:, 0], strict=True)) == {"None": 0, "KOH": 16, "DBU": 13}
    assert [task.name for task in select_tasks([one, two], ["descriptors"])] == ["one (descriptors)"]


@pytest.mark.parametrize(
    ("name", "message"), [("toy__base.csv", "no row for 'DBU'"), ("toy__heat.csv", "only labels")]
)
def test_bad_descriptors(tmp_path, name, message):
    describe(write_folder(tmp_path), name, "base,pka\nNone,0\nKOH,16\n")
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_tables(tmp_path)


def test_two_folders_may_not_share_a_name(tmp_path):
    with pytest.raises(InputError, match="another folder has a table 'toy'"):
        read_tables(write_folder(tmp_path / "a"), write_folder(tmp_path / "b"))


def test_families_are_stated_or_follow_from_the_sources(tmp_path):
    origins = {
        "a": {"source": "lab/screens 9b41eac: a.csv"},
        "b": {"source": "fork/tools: b.csv"},
        "c": {"source": "lab/tools: c.csv"},  # It shares an owner with a, and a repository's name with b.
        "d": {"source": "lab/screens: d.csv", "family": "flow"},
        "e": {"family": "flow"},
        "f": {},
        "g": {},
        "h": {"source": "Notebook 7"},
        "i": {"source": "Notebook 7"},
    }
    index = write_folder(tmp_path, origins, lots=2) / "index.json"
    index.write_text(json.dumps([entry | origins[entry["name"]] for entry in json.loads(index.read_text())]))
    assert [table.family for table in read_tables(tmp_path)] == [*"aaa", "flow", "flow", *"fghh"]


def test_a_task_that_a_table_is_too_small_for_is_left_out_with_its_reason(tmp_path):
    told = []
    tasks = select_tasks(read_tables(write_folder(tmp_path, lots=2)), tell=told.append)
    assert [task.kind for task in tasks] == ["target", "pareto", "guess"]
    assert told[-1] == "toy (bad-guess) is left out: it needs 80 settings, and there are only 72."
    assert len(told) == 3


@pytest.mark.slow
def test_no_published_family_is_split_and_the_records_are_of_these_tables(shared_data):
    tables = {table.name: table for table in read_tables(shared_data / "tables", shared_data / "corpus")}
    stated = re.findall(r"^\| `(\w+)` \| (\w+) \| \d", (shared_data / "corpus/README.md").read_text(), re.M)
    stated += [
        ("opv_photostability", "opv_photostability"),
        ("arylation_cost", "bms_arylation_scope"),
        ("nickel_suzuki", "minerva"),
    ]
    assert len(stated) == 42
    assert len({(family, tables[name].family) for name, family in stated}) == len(dict(map(reversed, stated)))
    for kind, recorded in RECORDED_TABLE_SETS.items():
        assert checksum([task.table.name for task in select_tasks(list(tables.values()), [kind])]) == recorded
