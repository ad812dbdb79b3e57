from xml.etree import ElementTree

from cbo_cli.terminal.checks import junit_xml
from validation.verdicts import Check, Report


def test_junit_keeps_any_text_as_text():
    checks = (Check("<a> & \x1b", False, 0.5, (0.25, 0.75), 'say "no"'), Check("fine", True, 1.0, None, ""))
    failed, passed, skipped = ElementTree.fromstring(junit_xml("t", Report(checks, unjudged=("later",))))[0]
    assert failed.get("name") == "<a> & \ufffd"
    assert failed.find("failure").get("message") == '0.5 [0.25, 0.75]: say "no"'
    assert passed.find("failure") is None and skipped.find("skipped") is not None
