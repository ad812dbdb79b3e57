"""What the releases showed to programs, as tests/released/interface.py described it."""

import json

from tests.released.interface import keys
from tests.support.paths import ROOT

RELEASED = json.loads((ROOT / "tests" / "released" / "interface.json").read_text(encoding="utf-8"))


def assert_released_keys(command, document, *, empty=()):
    """A command that takes long to run is held to this by the test that runs it anyway.

    `empty` names the lists that have no items in this run.
    """
    unseen = tuple(f".{name}[]" for name in empty)
    lost = {key for key in RELEASED["json"][command] if not key.startswith(unseen)} - keys(document)
    assert not lost, f"`cbo {command} --json` has lost {sorted(lost)}"
