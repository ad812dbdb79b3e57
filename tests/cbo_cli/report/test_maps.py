"""What a reader sees at each place of a contour plot or a heat map."""

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import rgb_to_hsv

from cbo_cli import Study
from cbo_cli.report import charts, maps
from cbo_cli.report.slices import Slicer
from core.problem import Knob, Objective, Problem

NO_MARKS = maps.Marks(*[np.zeros((0, 3))] * 4)


@pytest.fixture(scope="module")
def slicer():
    """y = 10 a + 10 b + 4 [s = q]. No row has a above 0.6 or the label r, and b - a is at most 0.7."""
    generator = np.random.default_rng(0)
    rows = [
        {"a": a, "b": b, "s": "pq"[at % 2], "y": 10 * (a + b) + 4 * (at % 2) + generator.normal(0, 0.1)}
        for at, (a, b) in enumerate(generator.random((30, 2)) * [0.6, 1])
    ]
    knobs = (Knob("a", 0, 1), Knob("b", 0, 1), Knob("s", choices=tuple("pqr")))
    problem = Problem("y", "maximize", knobs, designed=True, constraints=("b - a <= 0.7",))
    return Slicer(Study(rows, problem), {"a": 0.1, "b": 0.5, "s": "q"})


def colours(cut, goal, *places):
    """The saturation and the brightness around each place."""
    figure = maps.surface(cut, goal, maps.shared_levels([cut]), NO_MARKS)
    (canvas := FigureCanvasAgg(figure)).draw()
    pixels = rgb_to_hsv(np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255)
    spots = figure.axes[0].transData.transform(places).astype(int)
    return np.array([np.median(pixels[y - 3 : y + 4, x - 3 : x + 4, 1:], (0, 1)) for x, y in spots]).T


def test_a_slice_goes_through_the_held_values(slicer):
    cut = slicer.surface("a", "b")
    a, b = np.meshgrid(*(ruler.values for ruler in cut.rulers), indexing="ij")
    firm = cut.unsupported <= 0
    assert cut.mean[firm] == pytest.approx((10 * (a + b) + 4)[firm], abs=1.5)
    assert firm[(a > 0.1) & (a < 0.5) & (b > 0.1) & (b < 0.7)].all()
    assert not firm[a > 0.66].any()


def test_contours_fade_beyond_the_rows_and_are_grey_where_not_allowed(slicer):
    places = (0.4, 0.5), (0.9, 0.5), (0.05, 0.95)
    saturation, brightness = colours(slicer.surface("a", "b"), slicer.study.problem.goals[0], *places)
    assert saturation[0] > 0.5 > 0.3 > saturation[1] > 0.1 > saturation[2]
    assert brightness[1] > 0.85 > brightness[2]


def test_a_heat_map_fades_a_label_that_no_row_has(slicer):
    cut = slicer.surface("s", "b")
    assert cut.rulers[1].labels == tuple("pqr")
    saturation, _ = colours(cut, slicer.study.problem.goals[0], (0.5, 0), (0.5, 1), (0.5, 2), (0.95, 0))
    assert min(saturation[:2]) > 0.5 > 0.3 > saturation[2]
    assert saturation[3] < 0.1


@pytest.mark.parametrize(
    ("goal", "value", "best"), [("maximize", None, 2), ("minimize", None, 0), ("match", 11, 1)]
)
def test_brighter_is_better(slicer, goal, value, best):
    places = (0.15, 0.15), (0.3, 0.46), (0.5, 0.65)
    assert colours(slicer.surface("a", "b"), Objective("y", goal, value), *places)[1].argmax() == best


def test_a_curve_is_solid_only_where_it_is_allowed_and_has_data(slicer):
    study = slicer.study
    for name, (least, most) in {"a": (0.5, 0.65), "b": (0.79, 0.81)}.items():
        cut = slicer.curve(name)
        figure = charts.response(study.problem, study.history, cut, None, {})
        x, y = next(line for line in figure.axes[0].lines if line.get_label() == "expected").get_data()
        assert least <= x[np.isfinite(y)].max() <= most


def test_noise_is_not_stretched_over_the_colours(slicer):
    cut = slicer.surface("a", "b")
    levels = maps.shared_levels(
        [cut._replace(low=4 + 0 * cut.mean, high=6 + 0 * cut.mean, mean=5 + 1e-6 * cut.mean)]
    )
    assert np.ptp(levels) >= 2


def test_the_colours_of_a_skewed_forecast_stop_at_its_floor(slicer):
    cut = slicer.surface("a", "b")
    skewed = cut._replace(low=1 + 0 * cut.mean, high=900 + 0 * cut.mean, mean=50 + cut.mean)
    assert maps.shared_levels([skewed]).min() == 0
