"""How a checking command ends: a table or JSON, an optional JUnit file, and the exit code."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn
from xml.etree import ElementTree

import typer
from rich.text import Text

from cbo_cli.storage.files import write_atomically
from cbo_cli.terminal.output import emit, interval, number, seconds_elapsed, table, warn
from core.errors import InputError
from validation.verdicts import Check, Report, unjudged_name

if TYPE_CHECKING:
    from rich.console import RenderableType

JUnit = Annotated[
    Path | None, typer.Option("--junit", dir_okay=False, help="Also write the checks to this JUnit XML file.")
]

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def check_junit_path(junit: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, a JUnit file that would replace one of the user's files."""
    if junit is not None and junit.exists() and any(p and p.exists() and junit.samefile(p) for p in inputs):
        raise InputError(
            f"--junit {junit} would overwrite an input. Give it another name, such as checks.xml."
        )


def conclude(
    title: str,
    report: Report,
    *views: "RenderableType",
    as_json: bool,
    junit: Path | None = None,
    extra: Mapping[str, Any] | None = None,
    listed: bool = True,
) -> NoReturn:
    """Print `views` and the checks, or JSON with the keys of `extra` added; exit 1 if a check failed.

    Without `listed`, the views say all that the checks would. The XML is written last, so that a path that
    cannot be written does not cost the result.
    """
    warn(*report.warnings, *(f"Not judged: {reason}" for reason in report.unjudged))
    document = {
        "passed": report.passed,
        "checks": report.checks,
        "unjudged": report.unjudged,
        **(extra or {}),
    }
    checks = [_checks_table(title, report)] if report.checks else []
    emit(as_json, document, *views, *([*checks, _summary(report)] if listed else []))
    if junit is not None:
        junit.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(junit, junit_xml(title, report, seconds_elapsed()))
    raise typer.Exit(0 if report.passed else 1)


def junit_xml(title: str, report: Report, seconds: float) -> bytes:
    """Return a JUnit report with a test case for each check. What was not judged appears as skipped.

    The checks share their work, so each gets an equal part of the `seconds`, which reporters add up again.
    GitLab shows the body of a failure, and other reporters its message, so both hold the evidence.
    """
    counts = {
        "tests": len(report.checks) + len(report.unjudged),
        "failures": sum(not check.passed for check in report.checks),
        "errors": 0,
        "skipped": len(report.unjudged),
    }
    totals = {"name": title, **{key: str(count) for key, count in counts.items()}, "time": f"{seconds:.3f}"}
    root = ElementTree.Element("testsuites", {key: _legal(text) for key, text in totals.items()})
    suite = _element(root, "testsuite", **totals)
    for check in report.checks:
        share = f"{seconds / len(report.checks):.3f}"
        case, evidence = (
            _element(suite, "testcase", classname=title, name=check.name, time=share),
            _evidence(check),
        )
        if not check.passed:
            _element(case, "failure", message=evidence, type="CheckFailed").text = _legal(evidence)
        _element(case, "system-out").text = _legal(evidence)
    for reason in report.unjudged:
        case = _element(suite, "testcase", classname=title, name=unjudged_name(reason), time="0.000")
        _element(case, "skipped", message=f"Not judged: {reason}").text = _legal(f"Not judged: {reason}")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _element(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {key: _legal(text) for key, text in attributes.items()})


def _legal(text: str) -> str:
    """Replace the characters that XML cannot hold."""
    return _NOT_XML.sub("\ufffd", text)


def _evidence(check: Check) -> str:
    bounds = f" {interval(check.interval)}" if check.interval else ""
    return f"{number(check.estimate)}{bounds}: {check.detail}"


def _checks_table(title: str, report: Report) -> "RenderableType":
    rows = [
        (
            check.name,
            Text("PASS", "green") if check.passed else Text("FAIL", "bold red"),
            "-" if math.isnan(check.estimate) else float(check.estimate),
            interval(check.interval) if check.interval else "",
            check.detail,
        )
        for check in report.checks
    ]
    return table(title, ("Check", "Result", "Estimate", "Interval", "Detail"), rows)


def _summary(report: Report) -> Text:
    passed = sum(check.passed for check in report.checks)
    rest = f"; {len(report.unjudged)} not judged" if report.unjudged else ""
    colour = "red" if not report.passed else "yellow" if report.unjudged else "green"
    return Text(f"{passed} of {len(report.checks)} checks passed{rest}.", f"bold {colour}")
