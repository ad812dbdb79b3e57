"""The compiled causal model, against systems whose answers are known.

Compiling takes far longer than fitting, so all the logs are padded to one of two shapes.
"""

from functools import partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from core.belief import curves
from core.belief.graph.regression import INTERCEPT
from core.belief.scm import compiled

WIDTH, WIDE, ROWS, ROOM = 5, compiled.EXACT_UP_TO + 2, 512, 16
A, B, Y, C, D = range(WIDTH)  # Y is the target, and the others are knobs.

observe = jax.jit(compiled.observe, static_argnums=3)
add_row, infer, effects = map(jax.jit, (compiled.add_row, compiled.infer, compiled.effects))


def chain(u, e, held):
    """A -> B -> Y -> C, with the slopes 0.8, -0.7 and 0.9. D is apart."""
    a = held(A, e[A])
    b = held(B, 0.8 * a + 0.6 * e[B])
    y = -0.7 * b + 0.4 * e[Y]
    return a, b, y, held(C, 0.9 * y + 0.4 * e[C]), held(D, e[D])


def hidden(slope, bias):
    """A -> Y <- B, where a hidden cause adds `bias` to the `slope` of A in the observations."""

    def system(u, e, held):
        a, b = held(A, 0.9 * u + 0.19**0.5 * e[A]), held(B, e[B])
        return a, b, slope * a + 0.5 * b + bias / 0.9 * u + 0.3 * e[Y], held(C, e[C]), held(D, e[D])

    return system


def of_roots(response):
    def system(u, e, held):
        a, b = held(A, e[A]), held(B, e[B])
        return a, b, response(a, b) + 0.3 * e[Y], held(C, e[C]), held(D, e[D])

    return system


def simulate(system, settings, generator):
    """One row for each setting, which maps variables to their values."""
    values = np.array([[setting.get(at, np.nan) for at in range(WIDTH)] for setting in settings])
    values = values.reshape(-1, WIDTH)
    u, *e = generator.normal(size=(WIDTH + 1, len(values)))
    columns = system(u, e, lambda at, natural: np.where(np.isnan(values[:, at]), natural, values[:, at]))
    return np.transpose(columns), ~np.isnan(values)


def spanning(knob, count):
    """Settings of one knob, on either side and 1.5 to 3 standard deviations out."""
    return [{knob: side * value} for value in np.linspace(1.5, 3, count // 2) for side in (-1, 1)]


class Fit:
    """The posterior from simulated rows. Variables beyond the system's are noise, unless they are absent."""

    def __init__(self, system, observations, settings=(), width=WIDTH, present=None, padding=0.0):
        generator, each = np.random.default_rng(0), np.arange(width)
        rows, was_set = simulate(system, [{}] * observations + list(settings), generator)
        rows = np.column_stack([rows, generator.normal(size=(len(rows), width - WIDTH))])
        self.present, self.rows = each < (present or width), rows.astype(np.float32)
        self.rows[:, ~self.present] = padding
        self.was_set = np.pad(was_set, ((0, 0), (0, width - WIDTH)))
        table = np.full((ROWS, width), padding, np.float32)
        table[:observations] = self.rows[:observations]
        self.statistics = observe(table, np.arange(ROWS) < observations, self.present, ROOM)
        for row, sets in zip(self.rows[observations:], self.was_set[observations:], strict=True):
            self.statistics = add_row(self.statistics, row, sets, self.present)
        self.posterior = self.refit(self.statistics)
        self.parents = self.posterior.edges[:, Y]

    def refit(self, statistics):
        knobs = self.present & (np.arange(len(self.present)) != Y)
        return jax.device_get(infer(jax.random.key(0), statistics, self.present, knobs, Y))

    def effect(self, setting):
        """Draws of the change in the target's mean, in its own units."""
        values = np.array([[setting.get(at, np.nan) for at in range(len(self.present))]], np.float32)
        z = compiled.standardise(self.statistics, np.nan_to_num(values))
        return np.asarray(
            effects(self.statistics, self.posterior, ~np.isnan(values), z)[0] * self.statistics.scale[Y]
        )

    def slope(self, knob):
        return (self.effect({knob: 1.5}) - self.effect({knob: -1.5})) / 3


ORIENTED = spanning(A, 6) + spanning(B, 6) + spanning(C, 4)


def test_each_variables_gram_matrix_is_that_of_the_rows_in_which_it_was_not_set():
    fit, layout = Fit(chain, 40, ORIENTED), compiled._layout(WIDTH - 1)
    candidates = np.array([[at for at in range(WIDTH) if at != child][::-1] for child in range(WIDTH)])
    tables = jax.jit(partial(compiled._tables, layout=layout))
    grams, designs, _ = tables(fit.statistics, candidates=candidates, target=Y)
    z = (fit.rows - fit.rows[:40].mean(0)) / fit.rows[:40].std(0)

    def centred(column):
        return column - column[:40].mean()

    for child, own in enumerate(candidates):
        columns = [np.full(len(z), INTERCEPT)]
        for place, at in enumerate(own):
            columns += [*map(centred, curves.terms(z[:, at], compiled.TERMS)), z[:, at] * fit.was_set[:, at]]
            for other in own[: place if place < 3 else 0]:
                columns.append((child == Y) * centred(curves.bounded(z[:, at]) * curves.bounded(z[:, other])))
        table = np.column_stack([*columns, z[:, child]])[~fit.was_set[:, child]]
        assert_allclose(grams[child] + designs[child] @ designs[child].T, table.T @ table, atol=2e-3)


def test_observations_alone_leave_the_direction_of_a_chain_in_doubt():
    edges = Fit(chain, 500).posterior.edges
    assert 0.1 < edges[A, B] < 0.9 and 0.1 < edges[B, A] < 0.9
    assert edges[A, B] + edges[B, A] > 0.8
    assert edges[D].max() < 0.15 and edges[A, C] < 0.1


@pytest.mark.parametrize("width", [WIDTH, WIDE], ids=["summed orders", "sampled orders"])
def test_experiments_tell_the_parent_from_the_grandparent_and_the_child(width):
    fit = Fit(chain, 200, ORIENTED, width)
    assert fit.parents[B] > 0.9 and np.delete(fit.parents, B).max() < 0.2
    assert fit.posterior.ancestors[[A, B]].min() > 0.8 and fit.posterior.ancestors[C] < 0.2


def test_effects_multiply_along_a_path_and_stop_at_a_set_variable():
    fit = Fit(chain, 500, ORIENTED)
    assert_allclose([fit.slope(at).mean() for at in (A, B, C, D)], [-0.56, -0.7, 0, 0], atol=0.08)
    assert fit.effect({A: 2, B: 1}).mean() == pytest.approx(fit.effect({B: 1}).mean(), abs=0.08)
    assert_allclose(fit.effect({}), 0, atol=1e-5)
    assert fit.posterior.noise * fit.statistics.scale[Y] == pytest.approx(0.4, abs=0.1)


def test_the_draws_of_a_tested_slope_have_the_mean_and_the_error_of_least_squares():
    fit = Fit(of_roots(lambda a, b: a + b), 30, spanning(A, 8) + spanning(B, 8))
    design = np.column_stack([fit.rows[:, [A, B]], np.ones(len(fit.rows))])
    weights, misfit, *_ = np.linalg.lstsq(design, fit.rows[:, Y])
    error = np.sqrt(misfit[0] / (len(design) - 3) * np.linalg.inv(design.T @ design)[0, 0])
    assert fit.slope(A).mean() == pytest.approx(weights[0], abs=error)
    assert 0.5 < fit.slope(A).std() / error < 2.5


def test_a_curve_and_a_product_are_learned():
    curved = Fit(of_roots(lambda a, b: b - np.hypot(a, 1)), 300, spanning(A, 8) + spanning(B, 8))
    bend = curved.effect({A: 0}) - (curved.effect({A: 2}) + curved.effect({A: -2})) / 2
    assert bend.mean() == pytest.approx(5**0.5 - 1, abs=0.2)
    joint = Fit(of_roots(lambda a, b: a * b), 300, [{A: a, B: b} for a in (-1, 1) for b in (-2, -1, 1, 2)])
    assert joint.parents[[A, B]].min() > 0.9
    assert_allclose([joint.effect({A: 1, B: b}).mean() for b in (-1, 1)], [-1, 1], atol=0.2)


@pytest.mark.parametrize(
    ("slope", "bias"), [(0.7, -1.4), (0.8, -0.8), (0, 0.8)], ids=["reversed", "masked", "faked"]
)
def test_a_few_experiments_overrule_500_confounded_observations(slope, bias):
    before = Fit(hidden(slope, bias), 500)
    assert abs(before.slope(A).mean() - slope) > 0.4 and before.posterior.confounded[A, Y] < 0.5
    after = Fit(hidden(slope, bias), 500, spanning(A, 12) + spanning(B, 4))
    assert after.slope(A).mean() == pytest.approx(slope, abs=0.3)
    assert (after.parents[A] > 0.5) == bool(slope)
    assert after.slope(B).mean() == pytest.approx(0.5, abs=0.15), "one knob's surprise spares the other"
    if slope:  # A faked effect may also be read as an effect of the target on the knob.
        assert after.posterior.confounded[A, Y] > 0.8


def test_experiments_that_agree_with_the_observations_lessen_the_suspicion_of_a_hidden_cause():
    before, after = Fit(hidden(0.7, 0), 500), Fit(hidden(0.7, 0), 500, spanning(A, 12))
    assert before.parents[A] < 0.95 < after.parents[A]
    assert after.posterior.confounded[A, Y] < before.posterior.confounded[A, Y]


def test_padding_changes_nothing():
    zeros, junk = (Fit(chain, 30, ORIENTED[:9], present=4, padding=value) for value in (0.0, np.nan))
    jax.tree.map(assert_allclose, zeros.posterior, junk.posterior)
    assert zeros.posterior.edges[D].max() == zeros.posterior.edges[:, D].max() == 0
    wide = Fit(chain, 30, ORIENTED[:9], WIDE, present=4)
    assert_allclose(wide.parents[:WIDTH], zeros.parents, atol=0.2)  # Its orders are sampled.


def test_a_constant_variable_and_a_wild_experiment_leave_the_posterior_finite():
    def system(u, e, held):
        return *chain(u, e, held)[:D], np.full(len(u), 7.0)

    fit = Fit(system, 12, [{B: 1e6}])
    assert all(np.isfinite(part).all() for part in (*fit.posterior, fit.slope(B)))


def test_the_update_for_one_more_row_follows_a_refit():
    fit, generator = Fit(chain, 12), np.random.default_rng(1)
    rows, sets = simulate(chain, [{at: x} for at in (A, B, C, D) for x in (-3, -2, 2, 3)], generator)
    rows = rows.astype(np.float32)
    quick = jax.jit(compiled.parents_after)(fit.statistics, fit.posterior, Y, rows, sets) - fit.parents
    refits = [fit.refit(add_row(fit.statistics, *row, fit.present)) for row in zip(rows, sets, strict=True)]
    full = np.array([posterior.edges[:, Y] for posterior in refits]) - fit.parents
    assert np.abs(full).max() > 0.15
    assert np.corrcoef(np.ravel(quick), full.ravel())[0, 1] > 0.8
    assert np.abs(quick - full).mean() < 0.05
