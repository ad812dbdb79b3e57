"""The operating window on the page."""

import numpy as np
import pytest
from pyrsistent import pmap, pvector

from cbo_cli import Study
from cbo_cli.report import maps, windows
from cbo_cli.report.slices import Slicer
from core.problem import Knob, Mixture, Problem
from core.window.records import Specification, Window
from tests.support.cli import cbo
from tests.support.reports import Page
from tests.support.studies import problem_text, suggest_command


def outline(problem, ranges, point, *pair):
    """The corners of the window's outline on the map of a `pair` of knobs."""
    window = Window(Specification(0), pmap(ranges), 0.9, None, 0.9, 0.1, pvector(), pvector(), pvector())
    slicer = Slicer(Study((), problem), point, window)
    corners = maps.border(windows.outline(slicer, window, slicer.surface(*pair))).T
    return {(round(x, 6), round(y, 6)) for x, y in corners[~np.isnan(corners[:, 0])].tolist()}


def test_the_outline_has_the_ends_of_the_ranges_and_goes_round_each_label():
    knobs = (Knob("a", 0, 10), Knob("b", 1, 1000, scale="log"), Knob("s", choices=tuple("pqr")))
    problem, point = Problem("y", "maximize", knobs), {"a": 3, "b": 20, "s": "p"}
    ranges = {"a": (2.03, 4.51), "b": (7, 90), "s": ("p", "r")}
    assert outline(problem, ranges, point, "a", "b") == {(a, b) for a in (2.03, 4.51) for b in (7, 90)}
    bands = {(a, edge) for a in (2.03, 4.51) for edge in (-0.5, 0.5, 1.5, 2.5)}
    assert outline(problem, ranges, point, "a", "s") == bands


def test_in_a_mixture_the_outline_keeps_every_part_in_its_range():
    knobs = tuple(Knob(name, 0, 1) for name in "abc")
    problem = Problem("y", "maximize", knobs, designed=True, mixtures=(Mixture(tuple("abc"), 1),))
    ranges = {"a": (0.1, 0.3), "b": (0.2, 0.4), "c": (0.3, 0.7)}
    b = [1 - a - c for a, c in outline(problem, ranges, {"a": 0.2, "b": 0.3, "c": 0.5}, "a", "c")]
    assert (min(b), max(b)) == pytest.approx((0.2, 0.4), abs=0.005)


@pytest.mark.parametrize(("least", "code"), [(5, 0), (50, 1)])
def test_the_page_opens_with_the_window_or_with_the_lack_of_one(tmp_path, least, code):
    noise = np.random.default_rng(0).normal(0, 0.3, (5, 5))
    rows = [{"a": a, "b": b, "y": 2 * a + b + noise[a, b]} for a in range(5) for b in range(5)]
    _, *inputs = suggest_command(tmp_path, rows, problem_text("a = [0, 4]\nb = [0, 4]"))
    flags = ("--at-least", least, "--contour", "b,a", "--report", tmp_path / "page.html", "--json")
    result = cbo("window", *inputs, *flags)
    page = Page(tmp_path / "page.html")
    assert (result.code, page.titles[0]) == (code, "No operating window" if code else "Operating window")
    for name in ("over b and a", "along a", "along b"):
        assert ("window" in page.plots[f"The chance of meeting the specification {name}"]) == (not code)
    assert {"limit", "nearest setting" if code else "set point"} <= page.plots["Response of y to a"]
    for low, high in (result.json["window"] or {}).values():
        assert f"{low:g} to {high:g}" in page.section("Operating window").text_content()
    assert "--" not in page.text
