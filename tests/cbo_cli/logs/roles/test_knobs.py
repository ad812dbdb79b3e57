"""Naming knobs whose names hold an equals sign."""

import pytest

from cbo_cli.logs.load import Flags
from core.errors import InputError
from core.problem import Knob
from tests.support.logs import loaded

LOG = "Growth curves\nOD (t=0),ratio=1:1,x,x=2:3,Y\n0.25,3,4,5,1\n0.5,7,8,9,2\n"


@pytest.mark.parametrize(
    ("text", "knob"),
    [
        ("OD (t=0)", Knob("OD (t=0)", 0.25, 0.5)),
        ("od (T=0)", Knob("od (T=0)", 0.25, 0.5)),
        ("OD (t=0)=0.1:2", Knob("OD (t=0)", 0.1, 2)),
        ("ratio=1:1", Knob("ratio=1:1", 3, 7)),
        ("ratio=1:1=0:9", Knob("ratio=1:1", 0, 9)),
        ("x=2:3", Knob("x", 2, 3)),
    ],
)
def test_the_log_shows_where_the_name_ends(tmp_path, text, knob):
    assert loaded(tmp_path, LOG, Flags("Y", "maximize", (text,))).problem.knobs == (knob,)


@pytest.mark.parametrize(
    ("text", "message"), [("x=0-1", "write NAME=LOW:HIGH"), ("OD(t=0)", r"Did you mean 'OD \(t=0\)'")]
)
def test_a_slip_gets_its_own_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, LOG, Flags("Y", "maximize", (text,)))


def test_no_rows_is_named_as_the_reason_for_no_knobs(tmp_path):
    with pytest.raises(InputError, match="no rows"):
        loaded(tmp_path, "x,Y\n", Flags("Y", "maximize"))
