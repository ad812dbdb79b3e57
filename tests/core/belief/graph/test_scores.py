"""The scores of labels with many levels, and of knobs with wide ranges."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from core.arrays import subset_bits
from core.belief.data import prepare
from core.belief.graph.regression import fit_blocks, fit_blocks_and_pairs
from core.belief.graph.scores import batch_evidence, independent_evidence
from core.campaign.recommend import recommend
from core.priors import CandidateCounts
from core.problem import Knob, Problem
from tests.support.beliefs import belief_of, history_of, maximise_y, normals


@pytest.mark.parametrize("products", [False, True])
def test_unequal_blocks_solve_every_subset_as_it_would_be_solved_alone(products):
    table, blocks = normals(0, 16, 30), np.split(np.arange(1, 9), [1, 6])
    pairs = dict(zip(combinations(range(3), 2), np.split(np.arange(9, 15), [1, 4]), strict=True))
    gram = (table @ table.T)[None]
    log_dets, misfits = fit_blocks_and_pairs(gram, blocks, pairs) if products else fit_blocks(gram, blocks)
    for code, inside in enumerate(subset_bits(3)):
        joint = [block for pair, block in pairs.items() if products and inside[list(pair)].all()]
        design = table[np.concatenate([[0], *(blocks[at] for at in np.flatnonzero(inside)), *joint])]
        marginal = np.eye(30) + design.T @ design
        assert log_dets[code, 0] == pytest.approx(np.linalg.slogdet(marginal)[1])
        assert misfits[code, 0] == pytest.approx(table[-1] @ np.linalg.solve(marginal, table[-1]))


def test_one_variable_at_a_time_scores_numbers_as_the_batch_does():
    columns = dict(zip("ABCDY", normals(1, 5, 40), strict=True))
    data = prepare(maximise_y("A"), history_of(columns), np.random.default_rng(0))
    sizes, candidates = CandidateCounts(4, 3, 2), np.tile([2, 0, 3, 1], (5, 1))
    (together,) = batch_evidence(data, candidates, {sizes: [4]})
    assert_allclose(independent_evidence(data, 4, candidates[4], sizes), together[:, 0])


def with_labels(seed, levels, effect, others):
    generator, names = np.random.default_rng(seed), tuple(f"l{at}" for at in range(levels))
    labels, means = generator.permutation(4 * levels) % levels, effect * generator.normal(size=levels)
    means[levels - 3] = 4 * effect
    x, y, *rest = normals(seed, 2 + others, len(labels))
    columns = {"L": labels, "X": x, "Y": means[labels] + 0.5 * x + 0.5 * y}
    columns |= {f"N{at:02}": column for at, column in enumerate(rest)}
    problem = Problem("Y", "maximize", (Knob("L", choices=names), Knob("X", -2, 2)))
    return belief_of(problem, columns, levels={"L": names})


@pytest.mark.parametrize(("levels", "others"), [(30, 0), (100, 0), (100, 35)])
def test_a_knob_with_many_labels_is_found_with_its_best_label(levels, others):
    belief = with_labels(0, levels, 1.0, others)
    assert belief.parents()["L"] > 0.95
    assert recommend(belief, 0).options[0].setting["L"] == f"l{levels - 3}"


@pytest.mark.parametrize("levels", [5, 100])
def test_idle_labels_are_no_cause(levels):
    chances = [with_labels(seed, levels, 0.0, 0).parents()["L"] for seed in range(8)]
    assert max(chances) < 0.9 and np.mean(chances) < 0.2


@pytest.mark.parametrize("gaps", [False, True])
def test_the_range_of_a_knob_does_not_change_the_edges(gaps):
    x, m, y = normals(2, 3, 60)
    columns = {"X": np.where(gaps & (np.arange(60) % 6 == 0), np.nan, x), "M": x + m, "Y": x + 0.5 * y}
    narrow, wide = (belief_of(maximise_y("X", reach=reach), columns).edges for reach in (3, 3000))
    assert_allclose(wide, narrow, atol=0.02)
