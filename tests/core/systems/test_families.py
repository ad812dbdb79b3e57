"""The random systems, and the curriculum that orders them."""

from itertools import pairwise

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from core.systems.families import (
    CURRICULUM,
    FORMS,
    MOST_PARENTS,
    SHAPES,
    Family,
    ParametricSimulator,
    random_bank,
    random_graph,
)
from core.systems.tasks import Actions, true_gains

COUNT, PADDED, ROWS = 48, 8, 2000
SIMULATOR = ParametricSimulator()
NOTHING = np.zeros((COUNT, PADDED))


def bank_of(seed=0, **options):
    return jax.device_get(random_bank((seed,), Family(4, 7, **options), COUNT, PADDED))


@jax.jit
@jax.vmap
def _simulate(model, sets, values):
    return SIMULATOR(model, jax.random.key(1), sets[None], values[None], ROWS)[0]


def simulate(bank, sets=NOTHING > 0, values=NOTHING):
    """`[systems, rows, variables]`, always with the same noise."""
    return np.asarray(_simulate(bank.model, sets, values + NOTHING))


def targets(bank, rows):
    return rows[np.arange(COUNT), :, bank.target]


def degrees(shape, size, seed=0):
    parents = random_graph(np.random.default_rng(seed), shape, size)
    causes = [cause for family in parents for cause in family]
    return np.array([len(family) for family in parents]), np.bincount(causes, minlength=size)


@pytest.mark.parametrize("shape", SHAPES)
def test_graphs_are_acyclic_and_never_empty(shape):
    generator = np.random.default_rng(0)
    for size in [*range(2, 16)] * 5:
        parents = random_graph(generator, shape, size)
        assert len(parents) == size
        assert any(parents)
        for child, family in enumerate(parents):
            assert len(set(family)) == len(family) <= MOST_PARENTS
            assert all(0 <= cause < child for cause in family)


def test_graphs_have_the_shapes_of_their_names():
    assert random_graph(np.random.default_rng(0), "chain", 4) == [[], [0], [1], [2]]
    into, out_of = degrees("fork", 7)
    assert (into.max(), out_of.max()) == (1, 2)
    into, out_of = degrees("collider", 7)
    assert set(into) == {0, MOST_PARENTS}
    assert out_of.max() == 1
    hubs = {shape: np.mean([degrees(shape, 100, seed)[1].max() for seed in range(5)]) for shape in SHAPES[3:]}
    assert hubs["scale_free"] > 2 * hubs["erdos_renyi"]


@pytest.mark.parametrize("confounded", [0, 1])
@pytest.mark.parametrize("form", FORMS)
def test_every_variable_has_about_mean_0_and_variance_1(form, confounded):
    bank = bank_of(forms=(form,), confounded=confounded)
    columns = simulate(bank).swapaxes(1, 2)[bank.present]
    assert_allclose(columns.mean(1), 0, atol=0.25)
    assert_allclose(columns.std(1), 1, atol=0.25)
    assert columns.std(1).mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("form", "curved", "joint"),
    [("linear", False, False), ("nonlinear", True, False), ("interacting", True, True)],
)
def test_mechanisms_have_the_forms_of_their_names(form, curved, joint):
    bank = bank_of(forms=(form,), shapes=("collider",))
    first = np.arange(PADDED) == bank.parents.argmax(1)[:, None]

    def response(one, others):
        return targets(bank, simulate(bank, bank.parents, np.where(first, one, others)))[:, 0]

    bend = response(1.5, 0) - 2 * response(0, 0) + response(-1.5, 0)
    twist = response(1, 1) - response(1, -1) - response(-1, 1) + response(-1, -1)
    for difference, expected in ((bend, curved), (twist, joint)):
        share = np.mean(np.abs(difference) > 1e-3)
        assert share > 0.5 if expected else share == 0


def test_the_true_parents_are_the_variables_that_move_the_target_when_all_else_is_held():
    bank, each = bank_of(), np.arange(PADDED)
    others = each != bank.target[:, None]
    held = targets(bank, simulate(bank, others, 0.3))
    moved = [(targets(bank, simulate(bank, others, 0.3 + (each == at))) != held).any(1) for at in each]
    assert_array_equal(np.transpose(moved), bank.parents)


def test_targets_often_have_children_and_setting_a_variable_leaves_its_causes_alone():
    bank = bank_of()
    is_target, resting = np.arange(PADDED) == bank.target[:, None], simulate(bank)
    rows = simulate(bank, is_target, 2.0)
    changed = (rows != resting).any(1) & ~is_target
    assert (targets(bank, rows) == 2).all()
    assert 0.25 < changed.any(1).mean() < 0.9
    assert not (changed & (bank.parents | ~bank.present)).any()


def slopes(bank):
    """Each confounded knob's observed slope, adjusted for its parents, and its true one."""
    sets = (bank.model.hidden != 0) & bank.knobs
    observed, effects = (
        simulate(bank),
        targets(bank, simulate(bank, sets, 1.0) - simulate(bank, sets)).mean(1),
    )
    for at, knob in zip(*np.nonzero(sets), strict=True):
        causes = bank.model.parents[at, knob][bank.model.slope[at, knob] != 0]
        design = np.column_stack([observed[at][:, [knob, *causes]], np.ones(ROWS)])
        yield np.linalg.lstsq(design, observed[at, :, bank.target[at]])[0][0], effects[at]


@pytest.mark.parametrize(("kind", "ratio"), [("reversed", -1), ("masked", 0)])
def test_a_hidden_cause_reverses_or_masks_a_knobs_effect(kind, ratio):
    bank = bank_of(forms=("linear",), confounded=1, confoundings=(kind,))
    observed, true = np.transpose(list(slopes(bank)))
    assert len(true) == COUNT and np.median(np.abs(true)) > 0.4
    assert_allclose(observed, ratio * true, atol=0.2)


def test_a_hidden_cause_fakes_the_effect_of_a_knob_that_has_none():
    bank = bank_of(forms=("linear",), confounded=1, confoundings=("faked",))
    observed, true = np.transpose(list(slopes(bank)))
    assert len(true) > COUNT / 3 and not true.any()
    assert np.abs(observed).min() > 0.25


def test_without_a_hidden_cause_no_noise_is_shared():
    assert not bank_of().model.hidden.any()


def test_tasks_can_be_solved():
    bank = bank_of(set_sizes=(1, 3, 20))
    assert set(bank.present.sum(1)) == {4, 5, 6, 7}
    assert set(bank.sign) == {-1, 1}
    assert (bank.knobs & bank.parents).any(1).all()
    assert not bank.knobs[np.arange(COUNT), bank.target].any()
    assert not (bank.knobs & ~bank.present).any()
    assert (bank.knobs.sum(1) < bank.present.sum(1) - 1).any(), "some variables should not be knobs"
    assert ((bank.fewest <= bank.most) & (bank.most <= bank.knobs.sum(1))).all()
    assert (bank.low < bank.high).all()


def test_a_seed_fixes_the_bank():
    assert_array_equal(simulate(bank_of(1)), simulate(bank_of(1)))
    assert not np.array_equal(bank_of(1).model.slope, bank_of(2).model.slope)


@pytest.mark.parametrize(("form", "error"), [("linear", 1e-4), ("interacting", 0.12)])
def test_true_gains_match_a_long_simulation(form, error):
    bank = bank_of(forms=(form,))
    sets = np.arange(PADDED) == bank.knobs.argmax(1)[:, None]
    expected = bank.sign * targets(bank, simulate(bank, sets, 1.5) - simulate(bank)).mean(1) / bank.spread
    gains = _true_gains(bank, Actions(sets[:, None], 1.5 + NOTHING[:, None]))[:, 0]
    # The long simulation has its own error, of about 1 / sqrt(ROWS).
    assert np.sqrt(np.mean((gains - expected) ** 2)) < error + 2 / np.sqrt(ROWS) < expected.std() / 3


@jax.jit
@jax.vmap
def _true_gains(task, actions):
    return true_gains(SIMULATOR, task, actions)


def sizes_of(stage):
    return np.asarray(random_bank((0,), stage.family, 40, stage.padded).present).sum(1)


def test_the_stages_fill_the_run_and_never_get_smaller():
    assert len({stage.name for stage in CURRICULUM}) == len(CURRICULUM) > 1
    assert CURRICULUM[0].until > 0
    assert CURRICULUM[-1].until == 1
    for earlier, later in pairwise(CURRICULUM):
        assert earlier.until < later.until
        assert earlier.family.most <= later.family.most


@pytest.mark.parametrize("stage", CURRICULUM, ids=lambda stage: stage.name)
def test_a_stage_draws_systems_of_its_sizes(stage):
    sizes = sizes_of(stage)
    assert stage.family.fewest <= sizes.min() <= sizes.max() <= stage.family.most <= stage.padded


def test_it_runs_from_small_and_linear_to_every_family_with_twelve_variables_and_more():
    first, last = CURRICULUM[0], CURRICULUM[-1]
    assert sizes_of(first).max() <= 5
    assert first.family.forms == ("linear",)
    assert (sizes_of(last) >= 12).sum() >= 4
    assert (set(last.family.shapes), set(last.family.forms)) == (set(SHAPES), set(FORMS))
    assert last.family.confounded > 0 and set(last.family.confoundings) == {"reversed", "masked", "faked"}
