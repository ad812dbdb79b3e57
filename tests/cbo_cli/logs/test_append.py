"""Appending keeps what is in the file and reads back exactly, even after a kill or with a full disk."""

import errno
import io
import math
import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from openpyxl import Workbook, load_workbook
from openpyxl.styles import Font

from cbo_cli.logs.append import appending
from cbo_cli.logs.load import Flags, load_log
from cbo_cli.storage.files import exclusive, write_atomically
from core.errors import InputError, RunError
from core.problem import Knob, Problem
from tests.support import killed_appends
from tests.support.logs import CLEAN, PROBLEM, column, saved

PLAIN = Problem("Y", "maximize", (Knob("x", 0, 9),))
DESIGNED = replace(PLAIN, designed=True)
WIDE = Problem("Y", "maximize", (Knob("x", 0, 1e9),))
START = "x,Y\n" + "0,0\n" * 200


def add_pending(path, spec, *settings):
    with appending(path, spec) as writer:
        return writer.add_pending(settings)


@pytest.mark.parametrize(
    ("before", "added", "codec"),
    [
        ("x,Y\n1,2.5\n", "1.125,PENDING\n", "utf-8"),
        ("x,Y\n1,2\n", "1.1250,PENDING\n", "utf-8"),
        ("\ufeffY;X \r\n0,5;1", "\r\nPENDING;1,1250\r\n", "utf-8"),
        ("\ufeffTitle\n\nx\té\tY\n1\ta\t2\n", "1.1250\t\tPENDING\n", "utf-16-be"),
        ("é,x,Y\r1,2,3\r", ",1.1250,PENDING\r", "cp1252"),
        ('"x","Y"\n"1","2"\n', '"1.1250","PENDING"\n', "utf-8"),
        ('x,Y\n"0,5",2\n', '"1,1250",PENDING\n', "utf-8"),
        ("x,Y\n5 mg,2\n", "1.1250 mg,PENDING\n", "utf-8"),
        ("x,Y,Intervention\n1,2,x\n", "1.1250,PENDING,x\n", "utf-8"),
    ],
)
def test_rows_are_added_in_the_files_own_form(tmp_path, before, added, codec):
    path = saved(tmp_path, before.encode(codec))
    assert add_pending(path, DESIGNED, {"x": 1.125}) == ()
    assert path.read_bytes() == (before + added).encode(codec)
    assert list(load_log(path, DESIGNED).history.pending) == [{"x": 1.125}]
    assert list(tmp_path.iterdir()) == [path]


def test_the_intervention_column_is_added_with_a_notice(tmp_path):
    path = saved(tmp_path, 'Title\r\nx,Y,note\r\n01.50,2,"two\r\nlines"\r\n\r\n3,4')
    (notice,) = add_pending(path, Flags("Y", "maximize"), {"x": 5})
    assert "'intervention'" in notice
    expected = 'Title\r\nx,Y,note,intervention\r\n01.50,2,"two\r\nlines",\r\n\r\n3,4,,\r\n5,PENDING,,x\r\n'
    assert path.read_bytes() == expected.encode()


@pytest.mark.parametrize("name", ["new/log.csv", "log.tsv", "log.xlsx"])
def test_a_new_log_reads_back_exactly(tmp_path, name):
    values = [0.1 + 0.2, np.float32(0.2), -1e-300]
    with appending(tmp_path / name, PLAIN) as writer:
        assert writer.add_measurement({}, {"x": values[0], "Y": np.int64(1)}) == ()
        writer.add_measurement({"x": values[1]}, {"x": 7, "Y": 2})
        assert "'z'" in writer.add_measurement({}, {"x": values[2], "Y": 3, "z": math.inf})[0]
        writer.add_failure({"x": 4})
    log = load_log(tmp_path / name, PLAIN)
    assert (column(log, "x"), column(log, "Y")) == (list(map(float, values)), [1, 2, 3])
    assert log.history.was_set[:, 0].tolist() == [False, True, False]
    assert list(log.history.failed) == [{"x": 4}]
    assert (tmp_path / name).read_bytes()[:2] == {"csv": b"x,", "tsv": b"x\t", "lsx": b"PK"}[name[-3:]]


def test_an_edit_between_two_measurements_survives(tmp_path):
    path = saved(tmp_path, "x,Y\n1,2\n")
    with appending(path, DESIGNED) as writer:
        writer.add_measurement({"x": 3}, {"Y": 4})
        path.write_text("Y,x\n2,1\n4,3\n")
        writer.add_measurement({"x": 5}, {"Y": 6})
    assert path.read_text() == "Y,x\n2,1\n4,3\n6,5\n"


def test_text_never_becomes_a_formula(tmp_path):
    problem = Problem("Y", "maximize", (Knob("@a", choices=("=1+1", "<b>")),))
    settings = [{"@a": "=1+1"}, {"@a": "<b>"}]
    for name in ("log.csv", "log.xlsx"):
        add_pending(tmp_path / name, problem, *settings)
        assert list(load_log(tmp_path / name, problem).history.pending) == settings
    assert (tmp_path / "log.csv").read_text().splitlines()[:2] == ["'@a,Y,intervention", "'=1+1,PENDING,'@a"]
    assert load_workbook(tmp_path / "log.xlsx").active["A2"].data_type == "s"


def test_a_label_that_the_encoding_lacks_changes_nothing(tmp_path):
    path = saved(tmp_path, CLEAN.encode("cp1252"))
    with pytest.raises(InputError, match="UTF-8"):
        add_pending(path, PROBLEM, {"solvent": "水"})
    assert path.read_bytes() == CLEAN.encode("cp1252")


def test_a_workbook_keeps_formulas_their_results_styles_and_other_sheets(tmp_path):
    book, buffer, path = Workbook(), io.BytesIO(), tmp_path / "log.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("Runs")
    for row in (["Title"], ["x", "Y"], [1, "=A3*2"], [3, 4]):
        sheet.append(row)
    sheet["A5"].font = sheet["B9"].font = Font(bold=True)
    book.save(buffer)
    # openpyxl computes nothing, so store the formula's result as a spreadsheet program would.
    with ZipFile(buffer) as old, ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b"</f><v />", b"</f><v>2</v>").replace(b"<v></v>", b"<v>2</v>")
            )
    add_pending(path, PLAIN, {"x": 0.5})
    after = load_workbook(path)
    assert list(after["Runs"].values)[1:5] == [
        ("x", "Y", "intervention"),
        (1, "=A3*2", None),
        (3, 4, None),
        (0.5, "PENDING", "x"),
    ]
    assert after["Runs"]["A5"].font.bold and after["Sheet"]["A1"].value == "Read me"
    assert column(load_log(path, PLAIN), "Y") == [2, 4]


def add_row(path, number=1):
    with appending(path, WIDE) as writer:
        writer.add_measurement({"x": number}, {"Y": -number})


def test_fifty_kills_lose_no_saved_row(tmp_path):
    path = saved(tmp_path, START)
    command = [sys.executable, killed_appends.__file__, path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    reported = set(map(int, done.stdout.split()))
    assert not done.stderr and {number // 10**6 for number in reported} == set(range(1, 51))
    log = load_log(path, WIDE)
    numbers = column(log, "x") + [setting["x"] for setting in log.history.pending]
    assert reported <= set(numbers) and len(numbers) == 199 + len(set(numbers))
    assert column(log, "Y") == [-number for number in column(log, "x")]
    add_row(path)
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_that_stops_half_way_leaves_the_log_whole(tmp_path):
    path = saved(tmp_path, START)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with appending(path, WIDE) as writer, pytest.raises(RunError, match=r"log\.csv.*room"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(START) // 2, limits[1]))
        try:
            writer.add_pending([{"x": 1}])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == START and list(tmp_path.iterdir()) == [path]


def test_a_disk_that_turns_out_full_on_flushing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = saved(tmp_path, START)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match="No space left"):
        add_row(path)
    assert path.read_text() == START and list(tmp_path.iterdir()) == [path]


def test_a_read_only_log_is_refused_before_any_work(tmp_path):
    path = saved(tmp_path, START)
    path.chmod(0o444)
    with pytest.raises(InputError, match="read-only"), appending(path, WIDE):
        pytest.fail("the block ran")


def test_a_read_only_folder(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(Path, "open", refuse)  # Permissions alone would not stop root.
    with pytest.raises(InputError, match="Read-only file system"):
        write_atomically(tmp_path / "log.csv", b"")


def test_a_second_writer_is_refused_under_any_name(tmp_path):
    path = saved(tmp_path, START)
    (tmp_path / "link.csv").symlink_to(path)
    with exclusive(path), pytest.raises(InputError, match="in use"):
        add_row(tmp_path / "link.csv")
    assert path.read_text() == START


def test_racing_writers_each_keep_their_rows(tmp_path):
    def insist(number):
        while True:
            with suppress(InputError):
                return add_row(path, number)

    path = saved(tmp_path, "x,Y\n")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(insist, range(24)))
    assert sorted(column(load_log(path, WIDE), "x")) == list(range(24))


def test_links_and_permissions_are_kept(tmp_path):
    path, link = saved(tmp_path, START), tmp_path / "link.csv"
    path.chmod(0o640)
    link.symlink_to(path)
    add_row(link)
    assert link.is_symlink() and path.read_text().endswith("1,-1,x\n")
    assert path.stat().st_mode & 0o777 == 0o640
