"""Following a run's metrics as they come: the alarms, and TensorBoard's event file.

Both follow from `metrics.jsonl` alone. After a resume or a rollback they are rebuilt from it, so no step
counts twice.
"""

import math
from collections import deque
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from cbo_cli.training.directory import RunDirectory
from core.errors import InputError
from validation.health import WINDOW, Alarm, Row, alarms_in

_EVENT_FILES = "events.out.tfevents.*"
_FLUSH_SECONDS = 2
_SECTIONS = ("held_out", "reward", "share", "spread", "weight")  # TensorBoard groups the charts of each.


def require_tensorboard() -> None:
    if not find_spec("tensorboardX"):
        raise InputError(
            "--tensorboard needs the `tensorboard` extra, "
            'as in `pip install ".[tensorboard]"` in cbo\'s folder.'
        )


def _tag(name: str) -> str:
    section = next((section for section in _SECTIONS if name.startswith(f"{section}_")), None)
    return f"{section}/{name.removeprefix(f'{section}_')}" if section else name


class Monitor:
    """Warns of each kind of alarm once. `directory` is None in a process that neither writes nor warns."""

    def __init__(
        self, directory: RunDirectory | None, warn: Callable[[str], object], tensorboard: bool
    ) -> None:
        self._directory, self._warn, self._tensorboard = directory, warn, tensorboard
        self._latest: deque[Row] = deque(maxlen=WINDOW)
        self._alarms: dict[str, Alarm] = {}
        self._writer: Any = None
        self.replay()

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        return tuple(self._alarms.values())

    def replay(self) -> None:
        """Start again from the metrics that the run's folder holds."""
        self.close()
        self._latest.clear()
        self._alarms.clear()
        if self._directory is None:
            return
        if self._tensorboard:
            from tensorboardX import SummaryWriter

            for stale in self._directory.path.glob(_EVENT_FILES):
                stale.unlink()
            self._writer = SummaryWriter(str(self._directory.path.absolute()), flush_secs=_FLUSH_SECONDS)
        for row in self._directory.metrics.rows():
            self.record(row)

    def record(self, row: Row) -> None:
        if self._directory is None:
            return
        self._latest.append(row)
        for alarm in alarms_in(tuple(self._latest)):
            if self._alarms.setdefault(alarm.kind, alarm) is alarm:
                self._warn(alarm.message)
        if self._writer is not None:
            for name, value in row.items():
                if name != "step" and value is not None and math.isfinite(value):
                    self._writer.add_scalar(_tag(name), value, row["step"])

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None
