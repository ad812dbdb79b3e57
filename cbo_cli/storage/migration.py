"""The one place where a checkpoint that an earlier release wrote is brought up to date.

It happens as the file is read, so the rest of the program knows only today's format. The file on disk changes
only when a resumed run saves its next checkpoint.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from core.simulation import SIMULATOR_VERSION

RUNNING_CAMPAIGNS = "carry/running/"


def migrate(
    version: int, header: Mapping[str, Any], arrays: Mapping[str, NDArray]
) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Return the header and the arrays of a checkpoint of format `version` as today's format has them.

    Half-played campaigns are dropped if another version of the simulator stored them, and so start again when
    the run is resumed. The weights, the optimiser's state and everything else are kept.
    """
    current = dict(header)
    if version == 1:
        # One setting, `edition`, named both the policy's input format and the simulator. The earliest files
        # lack it, since there was only one of each.
        edition = header["config"].get("edition", 1)
        current |= {"input_format": edition, "simulator_version": edition}
    if current["simulator_version"] == SIMULATOR_VERSION:
        return current, dict(arrays)
    return current, {name: array for name, array in arrays.items() if not name.startswith(RUNNING_CAMPAIGNS)}
