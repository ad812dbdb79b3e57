"""The words for a document that does not fit its schema."""

from typing import Annotated

import pytest

from cbo_cli.storage.toml_file import Names, Number, Table, Whole, validate, wanted
from core.errors import InputError


class Pump(Table, frozen=True):
    place = "in pump {name!r}"
    label = "Pump {name!r}: `{key}`"

    rate: Number
    feeds: Names = ()


PumpEntry = Annotated[Number | Pump, wanted("a rate or a table", "Pump {name!r}")]


class Plant(Table, frozen=True):
    shifts: Whole | None = None
    pumps: Annotated[dict[str, PumpEntry] | None, wanted("a [pumps] table")] = None


def test_a_document_that_fits():
    document = {"pumps": {"a": 2, "b": {"rate": 0.5, "feeds": ["a"]}}}
    assert validate(document, Plant) == Plant(None, {"a": 2, "b": Pump(0.5, ("a",))})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"shift": 1}, "Unknown key 'shift' at the top level. Did you mean 'shifts'?"),
        ({"shifts": True}, "`shifts` must be a whole number, not true."),
        ({"shifts": -(2**63)}, "`shifts` is too large for a whole number; write it like 1e20."),
        ({"pumps": []}, "`pumps` must be a [pumps] table, not a list."),
        ({"pumps": {"a": 1, "{b}": "2"}}, "Pump '{b}' must be a rate or a table, not '2'."),
        ({"pumps": {"a": {}}}, "Pump 'a': `rate` is missing; it must be a number."),
        ({"pumps": {"a": {"x": 1}}}, "Unknown key 'x' in pump 'a'. The keys are rate, feeds."),
        ({"pumps": {"a": {"feeds": ["b", 3]}}}, "Pump 'a': `feeds`: each name must be in quotes, not 3."),
    ],
)
def test_the_innermost_fault_is_named(document, message):
    with pytest.raises(InputError) as caught:
        validate(document, Plant)
    assert str(caught.value) == message
