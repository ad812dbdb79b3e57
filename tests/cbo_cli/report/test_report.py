"""The page that `--report` writes."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

from cbo_cli import InputError, Study
from cbo_cli.report import contour_axes
from cbo_cli.report.page import write_report
from cbo_cli.report.slices import Slicer
from core.messages import findings
from core.problem import Knob, Limit, Objective, Problem
from tests.support.cli import cbo_json
from tests.support.reports import Page
from tests.support.studies import problem_text


def page_of(study, folder, **options):
    write_report(folder / "page.html", study, study.best(), **options)
    return Page(folder / "page.html")


def test_the_page_opens_with_the_answer_holds_every_plot_and_loads_nothing(demo):
    flags = ("--problem", demo / "problem.toml", "--report", demo / "page.html")
    answer = cbo_json("suggest", demo / "log.csv", *flags)
    page = Page(demo / "page.html")
    assert page.titles[:2] == ["Adopt if you stop now", "How far to trust it"]
    (setting,) = page.tree.find_class("setting")
    adopted = {name.text: float(value.text) for name, value in setting}
    assert adopted == pytest.approx(answer["best"]["set"], rel=1e-3)
    assert answer["suggestions"][0]["reason"] in page.text
    assert all(warning in page.text for warning in answer["warnings"])
    assert "held-out rows are observations" in page.section("Cautions").text_content()
    assert not page.tree.find_class("good")

    assert [name.text for name in page.tree.find_class("name")][-1] == "stirring"  # It has no effect.
    assert {"temperature", "feed", "adopt", "measured"} <= page.plot("Expected titre over")
    for knob in ("temperature", "feed", "stirring"):
        assert {knob, "observed", "set", "90% interval"} <= page.plots[f"Response of titre to {knob}"]
    assert {"measured titre", "predicted titre"} <= page.plots["Predicted against measured titre"]
    assert "best measured so far" in page.plots["titre by row of the log"]
    assert page.plots["The likely causal graph"] == {"titre", *answer["parents"]}
    assert not {"Pareto front", "Where runs fail"} & set(page.titles)

    assert all(link.startswith("data:image/svg+xml") for _, _, link, _ in page.tree.iterlinks())
    for svg in page.svgs.values():
        assert all(
            link.startswith("#") for link in re.findall(r'href="(.*?)"', ElementTree.tostring(svg).decode())
        )


HEAT, TARGET, COST, LABEL = '<script>"x"</script>', "$\\y$ <b>収率</b>", "$a^$ &lt;", "<i>&amp;$_$"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Two objectives, a limit, a label, a log scale, an outlier, failures above 30, markup in names."""
    generator, rows = np.random.default_rng(0), []
    for at, heat in enumerate(generator.permutation(np.geomspace(1, 100, 40))):
        label, level = LABEL if at % 2 else "b\x07", np.log(heat)
        target = 10 * level + 8 * (at % 2) + generator.normal() if heat < 30 else "FAILED"
        rows.append({HEAT: heat, "s": label, TARGET: target, COST: level + generator.normal(0, 0.05)})
    next(row for row in rows if row[HEAT] < 3)[TARGET] = -9999
    knobs = (Knob(HEAT, 1, 100, scale="log"), Knob("s", choices=("b\x07", LABEL)))
    goals = {"objectives": (Objective(COST, "minimize"),), "limits": (Limit(COST, high=3),)}
    study = Study(rows, Problem(TARGET, "maximize", knobs, designed=True, **goals))
    study.best(), study.pareto()
    warnings = study.warnings
    return study, warnings, page_of(study, tmp_path_factory.mktemp("report"), contours=[("s", HEAT)])


def test_names_stay_text(awkward):
    _, _, page = awkward
    assert not {"script", "b", "i"} & {node.tag for node in page.tree.iter()}
    assert all(name in page.text for name in (HEAT, TARGET, COST, LABEL))
    assert {LABEL, TARGET} <= page.plots[f"Response of {TARGET} to s"]
    assert {LABEL, HEAT, f"expected {TARGET}"} <= page.plots[f"Expected {TARGET} over s and {HEAT}"]
    assert page.plots["The likely causal graph"] == {HEAT, "s", TARGET, COST}
    assert not any("mathdefault" in text for texts in page.plots.values() for text in texts)


def test_the_front_the_limit_and_the_failures_are_drawn(awkward):
    study, _, page = awkward
    assert {TARGET, COST, "(lower is better)", "front", "adopt", "limit"} <= page.plot("The Pareto front")
    assert len(page.section("Pareto front").findall(".//tbody/tr")) == len(study.pareto()) > 2
    assert {"breaks a limit", "likely to fail", "too little data"} <= page.plot("Expected")
    failures = page.section("Where runs fail")
    assert f"depends most on {HEAT}." in failures.text_content()
    assert len(failures.findall(".//tbody/tr")) == study.rows.failed == 11
    assert {HEAT, "failed", "chance of failing"} <= page.plot("The chance of failing over")


def test_a_limited_output_has_curves_of_its_own(awkward):
    study, _, page = awkward
    assert {COST, LABEL, "limit", "90% interval"} <= page.plots[f"Response of {COST} to s"]
    assert "limit" not in page.plots[f"Response of {TARGET} to s"]
    slicer = Slicer(study, study.best().setting)
    cut = slicer.curve(HEAT, COST)
    firm = cut.unsupported <= 0
    assert firm.sum() > 20 and cut.mean[firm] == pytest.approx(np.log(cut.rulers[0].values[firm]), abs=0.15)


def test_advice_on_configuration_stays_in_the_terminal(tmp_path):
    rows = [{"--dose": x, "lot": "AB"[x % 2], "y": "PENDING"} for x in range(14)]
    problem = Problem(
        "y", "maximize", (Knob("--dose", 0, 20),), designed=True, context=("lot",), ignore=("z",)
    )
    study = Study(rows, problem)
    page = page_of(study, tmp_path, suggestions=study.ask(9))
    said = " ".join(study.warnings)
    for advice in ("--context", "--pending-as-candidates", "`ignore`"):
        assert advice in said and advice not in page.text
    assert "--json" not in page.text and "--dose" in page.text
    assert "The advice is for lot = B, as in the latest row." in page.text


def test_the_plate_map_shows_each_well_as_the_json_has_it(tmp_path):
    labels = ["a rather long <b>label", "another & one"]
    knobs = f"x = {{ range = [0, 9], step = 0.5 }}\ns = {{ choices = {labels} }}\n"
    knobs += "oven = { range = [0, 9], per_batch = 1 }"
    (tmp_path / "p.toml").write_text(problem_text(knobs))
    flags = ("--plate", 12, "--batch", 7, "--replicates", 2, "--append", "--report", tmp_path / "page.html")
    runs = cbo_json("suggest", tmp_path / "log.csv", "--problem", tmp_path / "p.toml", *flags)["suggestions"]
    section = Page(tmp_path / "page.html").section("Plate map")
    maps = {
        figure[0].text: {
            f"{row[0].text}{column}": cell.text
            for row in figure.findall(".//tbody/tr")
            for column, cell in enumerate(row[1:], 1)
            if cell.text
        }
        for figure in section.iter("figure")
    }
    keys = {key.text: key.tail for key in section.findall(".//li/span")}
    assert list(maps) == ["Runs, by number", "x", "s"]
    assert f"In every run: oven = {runs[0]['set']['oven']:.4g}." in section.text_content()
    assert maps["Runs, by number"] == {run["well"]: str(run["number"] or "ref") for run in runs}
    for run in runs:
        assert (float(maps["x"][run["well"]]), keys[maps["s"][run["well"]]]) == (
            run["set"]["x"],
            run["set"]["s"],
        )


def test_the_axes_of_a_contour_are_two_knobs_whatever_their_names(tmp_path):
    knobs, report = ("a", "b, dry", "c"), tmp_path / "page.html"
    assert contour_axes(["c, a", "b, dry,a"], knobs, report) == [("c", "a"), ("b, dry", "a")]
    for entry in ("a", "a,a", "a,z", "a,c,a"):
        with pytest.raises(InputError, match="two different knobs"):
            contour_axes([entry], knobs, report)
    with pytest.raises(InputError, match="Add --report"):
        contour_axes(["a,c"], knobs, None)


def test_an_outlier_is_named_but_squashes_no_plot(awkward):
    _, _, page = awkward
    assert "-9999" in page.section("Cautions").text_content()
    assert "Too far off the scale to draw: 1 value." in page.text
    ticks = [text for texts in page.plots.values() for text in texts if re.fullmatch(r"−\d+", text)]
    assert all(len(tick) < 4 for tick in ticks)


def test_cautions_stand_apart_from_notices_and_writing_adds_to_neither(awkward):
    study, warnings, page = awkward
    assert study.warnings == warnings
    listed = [
        [item.text for item in page.section(t).iter("li")] for t in ("How the log was read", "Cautions")
    ]
    assert listed[0] == findings(each for each in warnings if each not in study.cautions)
    assert listed[1][: len(study.cautions)] == findings(study.cautions)


def test_noise_gets_no_confident_picture(tmp_path):
    rows = [dict(zip("aby", row, strict=True)) for row in np.random.default_rng(0).random((16, 3))]
    page = page_of(Study(rows, target="y", goal="maximize", designed=True), tmp_path)
    assert "has not passed its check" in page.section("How far to trust it").text_content()
    assert (len(page.tree.find_class("clear")), len(page.tree.find_class("unclear"))) == (0, 2)
    for title in ("The strongest pairs", "Response curves"):
        assert "guesses" in page.section(title).text_content()


def test_a_log_of_nothing_but_failures_shows_where_they_are(tmp_path):
    problem = Problem("y", "maximize", (Knob("a", 0, 1), Knob("b", 0, 1)), designed=True)
    page = page_of(Study([{"a": a, "b": 0.5, "y": "FAILED"} for a in (0.2, 0.9)], problem), tmp_path)
    assert "None has worked yet" in page.text
    assert all("failed" in texts and not {"adopt", "expected"} & texts for texts in page.plots.values())
    assert len(page.plots) == 2


def test_optimize_reports_even_on_an_empty_campaign(tmp_path):
    cbo_json(
        "optimize", "--system", "toy", "--observations", 0, "--trials", 0, "--report", tmp_path / "a.html"
    )
    page = Page(tmp_path / "a.html")
    assert "Y has not been measured yet" in page.text
    assert not page.plots
