"""Long tables and documents, which take a faster path than Rich's."""

import json

import numpy as np

from cbo_cli.terminal import output


def printed(capsys, as_json, document, *views):
    with output.session(as_json):
        output.emit(as_json, document, *views)
    return capsys.readouterr().out


def test_a_long_table_looks_like_a_short_one(capsys, monkeypatch):
    rows = [("温度 = 3\nfeed = 4", 1.23456, ""), ("a\x1b", 7, "[bold]")]
    short = printed(capsys, False, {}, output.table("Title", ("Set", "One run", ""), rows))
    monkeypatch.setattr(output, "_MOST_FITTED_ROWS", 1)
    assert printed(capsys, False, {}, output.table("Title", ("Set", "One run", ""), rows)) == short


def test_a_document_is_indented_ascii(capsys):
    document = {"é": [np.float64(1e-7), np.nan, np.int64(2), True], "none": {}, "empty": ()}
    expected = {"é": [1e-7, None, 2, True], "none": {}, "empty": [], "warnings": []}
    assert printed(capsys, True, document) == json.dumps(expected, indent=2) + "\n"
