"""The page that `--report` writes."""

from collections.abc import Collection, Sequence
from pathlib import Path

from cbo_cli.storage.files import check_writable
from core.errors import InputError


def check_report_path(report: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, a report that cannot be written or would replace one of the user's files."""
    if report is None:
        return
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report writes a web page; give a name that ends in .html, not {report}.")
    if report.resolve() in {path.resolve() for path in inputs if path is not None}:
        raise InputError(f"--report would overwrite the input {report}. Choose another name.")
    if not report.parent.is_dir():
        raise InputError(f"--report: there is no folder {report.parent}. Create it or choose another.")
    check_writable(report)


def contour_axes(
    entries: Sequence[str] | None, knobs: Collection[str], report: Path | None
) -> list[tuple[str, str]]:
    """Read each `--contour ACROSS,UP` as a pair of knobs. Their names may hold commas themselves."""
    if entries and report is None:
        raise InputError("--contour chooses the axes of a map in the report. Add --report FILE.html.")
    pairs = []
    for entry in entries or ():
        splits = [(entry[:at].strip(), entry[at + 1 :].strip()) for at, x in enumerate(entry) if x == ","]
        if not (found := [(a, b) for a, b in splits if a != b and a in knobs and b in knobs]):
            raise InputError(
                f"--contour {entry!r}: name two different knobs, joined by a comma. The knobs are "
                f"{', '.join(map(repr, knobs))}."
            )
        pairs.append(found[0])
    return pairs
