from dataclasses import replace

import numpy as np
import pytest

from cbo_cli.benchmarks.regret.tables import table_entrant
from core.problem import Descriptors
from tests.support.measured_tables import InOrder, task
from validation.regret.tables.replay import Visibility, replay

baybe = pytest.importorskip("baybe", reason="needs the `peers` extra")


def started(kind):
    """The problem, and 20 measured rows."""
    method = InOrder()
    replay(task(kind), method, Visibility(), 0, float)
    return method.problem, method.shown[7]


@pytest.mark.parametrize(("name", "kind"), [("baybe", "target"), ("botorch", "target"), ("baybe", "pareto")])
def test_a_peer_heads_for_the_best_untried_rows(name, kind, monkeypatch):
    # BoTorch would spend a minute on building a faster hypervolume in C++.
    monkeypatch.setattr("botorch.acquisition.multi_objective.logei._load_attempted", True, raising=False)
    problem, tried = started(kind)
    method = table_entrant(name).method
    batch = method(problem, 0).choose(tried, 2, 2)
    assert batch == method(problem, 0).choose(tried, 2, 2) and len(set(batch) - set(tried)) == 2
    rows = [problem.candidates[number] for number in batch]
    assert any(
        row["base"] == "KOH" and row["heat"] in range(6 if kind == "target" else 0, 11) for row in rows
    )


@pytest.mark.parametrize("kind", ["target", "context"])
def test_the_search_space_is_the_one_that_baybe_builds_from_a_table(kind):
    import pandas as pd

    from cbo_cli.benchmarks.peers.baybe_peer import search_space

    problem, _ = started(kind)
    ours = search_space(problem)
    theirs = baybe.searchspace.SearchSpace.from_dataframe(
        pd.DataFrame(map(dict, problem.candidates)), ours.parameters
    )
    pd.testing.assert_frame_equal(ours.discrete.comp_rep, theirs.discrete.comp_rep)
    assert ours.n_tasks == (4 if kind == "context" else 1)


@pytest.mark.parametrize(
    ("values", "columns"),
    [
        ([[1, 5, 2], [np.nan, 5, 4], [3, 5, 6]], [[1, 2, 3]]),  # A gap, a constant column and a copy.
        ([[1, 5, 2], [1, 5, 2], [3, 5, 6]], [[1, 1, 3], [0, 1, 0]]),  # Two labels are alike.
        ([[5, 5, 5]] * 3, [[0, 1, 2]]),
    ],
)
def test_baybe_gets_descriptors_in_a_form_that_it_accepts(values, columns):
    from cbo_cli.benchmarks.peers.baybe_peer import search_space

    described = Descriptors("base", ("DBU", "KOH", "None"), tuple("abc"), values)
    space = search_space(replace(started("descriptors")[0], descriptors=(described,)))
    (base,) = space.get_parameters_by_name(["base"])
    assert base.comp_df.T.to_numpy().tolist() == columns


def test_baybe_learns_from_the_earlier_rows():
    problem, tried = started("context")
    batch = table_entrant("baybe-pooled").method(problem, 0).choose({0: tried[0], 1: tried[1]}, 2, 2)
    assert any(
        row["base"] == "KOH" and abs(row["heat"] - 8) <= 1 for row in (problem.candidates[at] for at in batch)
    )
