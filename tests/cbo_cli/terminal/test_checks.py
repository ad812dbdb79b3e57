from xml.etree import ElementTree

import pytest

from cbo_cli.terminal.checks import junit_xml
from validation.verdicts import Check, Report


def test_junit_keeps_any_text_as_text():
    checks = (Check("<a> & \x1b", False, 0.5, (0.25, 0.75), 'say "no"'), Check("fine", True, 1.0, None, ""))
    report = Report(checks, unjudged=("later",))
    failed, passed, skipped = ElementTree.fromstring(junit_xml("t", report, 1))[0]
    assert failed.get("name") == "<a> & \ufffd"
    assert failed.find("failure").get("message") == '0.5 [0.25, 0.75]: say "no"'
    assert passed.find("failure") is None and skipped.find("skipped") is not None


def test_junit_has_what_reporters_show():
    checks = (Check("a", False, 0.5, None, "too low"), Check("b", True, 1.0, None, ""))
    root = ElementTree.fromstring(junit_xml("t", Report(checks, unjudged=("later",)), 3))
    assert root.find(".//failure").text == "0.5: too low"
    assert [float(case.get("time")) for case in root.iter("testcase")] == [1.5, 1.5, 0]
    for totals in (root, root[0]):
        assert [float(totals.get(key)) for key in ("tests", "failures", "skipped", "time")] == [3, 1, 1, 3]


@pytest.mark.parametrize(
    ("reason", "name"),
    [
        ("every check of few (ran 3 of 90 logs)", "every check of few"),
        ("random (5): final (ran 3 systems, and needs 4)", "random (5): final"),
        ("random: final (not run)", "random: final"),
        ("tolerance 0.5: stops needs 20 campaigns that bear on it, and has 3.", "tolerance 0.5: stops"),
    ],
)
def test_a_skipped_case_keeps_its_name_from_run_to_run(reason, name):
    (case,) = ElementTree.fromstring(junit_xml("t", Report((), unjudged=(reason,)), 1))[0]
    assert case.get("name") == name and reason in case.find("skipped").get("message")
