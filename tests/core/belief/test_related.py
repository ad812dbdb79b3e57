"""Related campaigns and contexts, on systems whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from core.advice.forecast import assess
from core.belief.posterior import QUICK, believe
from core.belief.related import join
from core.campaign.state import Campaign
from core.errors import InputError
from core.history import Related
from core.policy.policies import RULES
from core.priors import PRIORS
from core.problem import Knob, Objective, Problem
from tests.support.beliefs import history_of

LIGANDS = tuple("pqrstu")
KNOBS = (Knob("A", -1, 1), Knob("B", -1, 1), Knob("C", -1, 1), Knob("L", choices=LIGANDS))
PROBLEM = Problem("Y", "maximize", KNOBS, designed=True)


def usual(a, b, c, ligand):
    return np.array([0.0, 0.9, -0.6, 0.2, -0.9, 0.3])[ligand] - 1.5 * (a - 0.4) ** 2 + 0.8 * b


def unrelated(a, b, c, ligand):
    return 1.2 * np.sin(2.5 * c)


def columns_of(truth, rows, seed, noise=0.15):
    generator = np.random.default_rng([seed, rows])
    knobs = (*generator.uniform(-1, 1, (3, rows)), generator.integers(len(LIGANDS), size=rows))
    return dict(zip("ABCL", knobs, strict=True)) | {"Y": truth(*knobs) + noise * generator.normal(size=rows)}


def log_of(columns, designed=True, **levels):
    return history_of(columns, dict.fromkeys("ABCL", designed), {"L": LIGANDS} | levels)


def related(truth, rows=60, change=lambda y: y, **options):
    columns = columns_of(truth, rows, 50, **options)
    return [Related("earlier", log_of(columns | {"Y": change(columns["Y"])}))]


def forecasts(belief, truth=usual):
    """Return the root mean squared error on new settings, and the share of intervals that hold the truth."""
    new = columns_of(truth, 100, 99, noise=0)
    settings = [
        {"A": a, "B": b, "C": c, "L": LIGANDS[at]} for a, b, c, at, _ in zip(*new.values(), strict=True)
    ]
    means, lows, highs = np.array([(o.target.mean, *o.target.interval) for o in assess(belief, settings)]).T
    return np.sqrt(np.mean((means - new["Y"]) ** 2)), np.mean((lows <= new["Y"]) & (new["Y"] <= highs))


def compared(others, rows, seeds=range(3)):
    """Return the mean error as a share of that without the other campaigns, the coverage, and the beliefs."""
    logs = [log_of(columns_of(usual, rows, seed)) for seed in seeds]
    beliefs = [believe(PROBLEM, log, 0, related=others) for log in logs]
    (error, held), (alone, _) = (
        np.mean([forecasts(belief) for belief in some], 0)
        for some in (beliefs, [believe(PROBLEM, log, 0) for log in logs])
    )
    return error / alone, held, beliefs


@pytest.mark.parametrize(
    "change", [lambda y: y, lambda y: 0.6 * y + 2, lambda y: 500 * y - 9000], ids=["same", "shifted", "units"]
)
def test_an_alike_campaign_helps_whatever_its_level_and_scale(change):
    share, held, beliefs = compared(related(usual, change=change), 8)
    assert share < 0.7
    assert held > 0.8
    assert all(belief.likeness[0].correlation.mean > 0.6 for belief in beliefs)


def test_an_opposite_campaign_is_found_out():
    share, held, beliefs = compared(related(usual, change=np.negative), 12)
    assert share < 1.05
    assert held > 0.8
    assert all(belief.likeness[0].correlation.mean < 0 for belief in beliefs)


@pytest.mark.parametrize("noise", [0, 0.15])
def test_an_unrelated_campaign_does_no_harm(noise):
    share, held, beliefs = compared(related(unrelated, noise=noise), 16)
    assert share < 1.2
    assert held > 0.75
    assert all(belief.parents()["A"] > 0.5 for belief in beliefs)


def test_a_campaign_of_pure_noise_does_not_hide_the_causes():
    share, held, beliefs = compared(related(lambda a, *_: 0 * a, 100, noise=1), 14)
    assert share < 1.2
    assert held > 0.75
    assert all(belief.parents()["B"] > 0.5 for belief in beliefs)


def test_a_long_simulated_log_without_noise_neither_hides_the_runs_nor_their_noise():
    simulated = related(usual, 300, noise=0)
    logs = [log_of(columns_of(usual, 24, seed, 0.3)) for seed in range(3)]
    beliefs = [believe(PROBLEM, log, 0, related=simulated) for log in logs]
    (error, held), belief = np.mean([forecasts(belief) for belief in beliefs], 0), beliefs[0]
    noise, alone = (
        np.mean([one.noise for one in some]) for some in (beliefs, [believe(PROBLEM, log, 0) for log in logs])
    )
    assert abs(noise - 0.3) < abs(alone - 0.3)
    assert error < 0.2
    assert held > 0.8
    assert (len(belief.history), len(belief.data.z), set(belief.parents())) == (24, 24, set("ABCL"))


def test_labels_and_columns_are_matched_by_name_and_need_overlap_only_in_part():
    columns = columns_of(usual, 60, 50)
    labels = (
        "t",
        "s",
        "r",
        "q",
        "p",
        "elsewhere",
    )  # The last stands for u, which the campaign calls otherwise.
    columns |= {"L": np.where(columns["L"] == 5, 5, 4 - columns["L"]), "pressure": columns.pop("C")}
    other = history_of(columns, dict.fromkeys("ABL", True), {"L": labels})
    assert compared([Related("earlier", other)], 8)[0] < 0.8


def test_a_column_of_numbers_in_one_log_and_labels_in_the_other_is_refused():
    other = history_of(columns_of(usual, 10, 0), dict.fromkeys("ABCL", True))
    with pytest.raises(InputError, match="'L' holds labels in this campaign, but numbers in earlier"):
        believe(PROBLEM, log_of(columns_of(usual, 5, 0)), 0, related=[Related("earlier", other)])


def in_contexts(*parts):
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    owners = np.repeat(np.arange(len(parts)), [len(part["Y"]) for part in parts])
    return log_of(columns | {"S": owners}, S=tuple("xyz"[: len(parts)]))


@pytest.mark.parametrize("as_context", [False, True])
def test_the_first_batch_of_a_new_campaign_is_chosen_from_the_others(as_context):
    campaign = Campaign(PROBLEM, log_of(columns_of(usual, 0, 0)), RULES["greedy"], related=related(usual))
    if as_context:
        log = in_contexts(columns_of(usual, 60, 50))
        campaign = Campaign(replace(PROBLEM, context=("S",)), log, RULES["greedy"], context={"S": "new"})
    options = (*campaign.ask(2).options, *campaign.recommend().options)
    chosen = [option.setting for option in options]
    assert all(one.target.interval[0] < 1.5 < one.target.interval[1] for one in options)
    assert min(usual(at["A"], at["B"], at["C"], LIGANDS.index(at["L"])) for at in chosen) > 1.1  # of 1.7


def test_each_context_has_its_own_level_scale_and_likeness():
    truths = usual, lambda *knobs: 8 + 3 * usual(*knobs), lambda *knobs: -usual(*knobs)
    log = in_contexts(*(columns_of(truth, 30, seed) for seed, truth in enumerate(truths)))
    for label, truth, scale in zip("xyz", truths, (1, 3, 1), strict=True):
        belief = believe(replace(PROBLEM, context=("S",)), log, 0, context={"S": label})
        error, held = forecasts(belief, truth)
        assert error < 0.2 * scale
        assert held > 0.75
    found = {one.name: one.correlation.interval for one in belief.likeness}
    assert found["S = x"][1] < -0.5 and found["S = y"][1] < -0.5


def test_the_first_runs_in_a_context_far_from_the_others_are_no_outliers():
    log = in_contexts(columns_of(usual, 60, 0), columns_of(lambda *knobs: 40 + usual(*knobs), 4, 1))
    belief = believe(replace(PROBLEM, context=("S",)), log, 0, context={"S": "y"})
    assert not belief.data.gross_outliers
    assert forecasts(belief, lambda *knobs: 40 + usual(*knobs))[0] < 0.8


@pytest.mark.parametrize(("change", "used"), [(np.positive, 60), (np.negative, 0)])
def test_among_observations_only_an_alike_campaign_is_pooled(change, used):
    problem, other = replace(PROBLEM, designed=False), related(usual, change=change)
    belief = believe(problem, log_of(columns_of(usual, 14, 0)), 0, related=other)
    assert belief.related_rows == used
    assert forecasts(belief)[0] < (0.35 if used else 0.8)


def joined_targets(own, other):
    logs = [log_of(columns_of(usual, len(y), 0) | {"Y": np.array(y, float)}) for y in (own, other)]
    whole = join(PROBLEM, logs[0], {}, [Related("earlier", logs[1])], PRIORS.data).history
    return whole.values[len(own) :, whole.names.index("Y")].tolist()


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ([*range(11), -999], [*range(20)]),
        ([*range(12)], [*range(20), -999]),
        ([0, 0], [0] + [1] * 19),
        ([78], [*range(30), 80]),
    ],
    ids=["own slip", "their slip", "binary", "rare hit"],
)
def test_neither_a_slip_nor_another_rate_passes_for_other_units(own, other):
    assert joined_targets(own, other) == other


def test_observations_that_lack_a_confounder_are_not_pooled():
    def observed(rows, names):
        u, a, b, noise = np.random.default_rng(rows).normal(size=(4, rows))
        columns = {"U": u, "A": u + 0.5 * a, "B": b, "Y": 2 * u + b + 0.2 * noise}
        return history_of({name: columns[name] for name in names})

    others = [Related("without U", observed(200, "ABY")), Related("whole", observed(20, "UABY"))]
    belief = believe(Problem("Y", "maximize", KNOBS[:2]), observed(30, "UABY"), 0, related=others)
    assert belief.related_rows == 20
    assert belief.likeness[0].summary.endswith("a cause here: U.")
    assert belief.parents()["U"] > 0.5 > belief.parents()["A"]


def test_cautions_tell_the_related_rows_from_the_campaigns_own():
    problem = replace(PROBLEM, objectives=(Objective("cost", "minimize"),))
    own, other = columns_of(usual, 2, 0), columns_of(usual, 20, 50)
    others = [Related("earlier", log_of(other | {"cost": other["B"] + 0.3 * other["C"] ** 2}))]
    campaign = Campaign(problem, log_of(own | {"cost": np.full(2, np.nan)}), RULES["greedy"], related=others)
    said = " ".join((*campaign.recommend().warnings, *campaign.pareto().warnings))
    assert "No row of this campaign has a measured cost" in said
    assert "nothing is known" not in said and "order of the runs" not in said


def test_a_log_of_one_other_substrate_is_judged_as_it_is_without_that_column():
    problem, own = replace(PROBLEM, context=("S",)), in_contexts(columns_of(usual, 10, 0))
    columns = columns_of(unrelated, 20, 50)
    plain, labelled = (
        believe(problem, own, 0, QUICK, related=[Related("earlier", other)]).likeness[0]
        for other in (log_of(columns), log_of(columns | {"S": np.zeros(20)}, S=("old",)))
    )
    assert labelled.correlation.mean == pytest.approx(plain.correlation.mean, abs=0.02)


def test_one_result_in_another_unit_gives_the_related_log_its_scale():
    assert joined_targets([60], [0.4, 0.5, 0.6, 0.7, 0.8]) == pytest.approx([40, 50, 60, 70, 80])


def test_a_quiet_related_log_does_not_make_a_short_campaign_seem_quiet():
    logs = [log_of(columns_of(usual, 12, seed, 0.4)) for seed in range(6)]
    noises = [believe(PROBLEM, log, 0, QUICK, related=related(usual, noise=0.02)).noise for log in logs]
    assert np.mean(noises) == pytest.approx(0.4, rel=0.3)


@pytest.mark.parametrize(
    "other",
    [columns_of(unrelated, 60, 50), columns_of(lambda a, *_: 0 * a, 100, 50, noise=1)],
    ids=["unrelated", "noise"],
)
def test_an_unlike_context_does_no_harm(other):
    owns, problem = [columns_of(usual, 16, seed) for seed in range(8)], replace(PROBLEM, context=("S",))
    beliefs = [believe(problem, in_contexts(other, own), 0, context={"S": "y"}) for own in owns]
    (error, held), (alone, _) = (
        np.mean([forecasts(belief) for belief in some], 0)
        for some in (beliefs, [believe(PROBLEM, log_of(own), 0) for own in owns])
    )
    assert error < 1.2 * alone
    assert held > 0.75
    assert all(min(belief.parents()["B"], belief.parents()["S"]) > 0.5 for belief in beliefs)


def test_an_unlike_context_is_still_forecast_from_its_own_rows():
    log = in_contexts(columns_of(unrelated, 60, 50), columns_of(usual, 16, 0))
    belief = believe(replace(PROBLEM, context=("S",)), log, 0, QUICK, context={"S": "y"})
    assert belief.likeness[0].summary.endswith("so it is left out.")
    data, target = belief.data, belief.outputs[0]
    points, given = belief.knobs.locate(data.z), np.where(np.array(data.names) == "S", data.z, np.nan)
    for means in (
        belief.surrogate.runs(points, given, np.zeros(len(points), bool))[0],
        belief.surrogate.single_runs(points, given, np.zeros((1, 1))).means,
    ):
        assert np.abs(means[0].mean(1) - data.z[:, target]).max() * data.scale[target] < 0.6


def test_the_doubt_about_a_new_campaigns_scale_widens_its_intervals():
    def steeper(*knobs):
        return 2.5 * usual(*knobs)

    def held(sd):
        priors = replace(PRIORS, network=replace(PRIORS.network, campaign_sds=(sd, 2.5)))
        logs = [log_of(columns_of(steeper, 2, seed)) for seed in range(8)]
        beliefs = [believe(PROBLEM, log, 0, QUICK, priors, related=related(usual)) for log in logs]
        return np.mean([forecasts(belief, steeper)[1] for belief in beliefs])

    assert held(0.01) + 0.1 < held(PRIORS.network.campaign_sds[0]) > 0.7


def test_three_runs_do_not_pass_their_own_spread_off_as_known():
    beliefs = [believe(PROBLEM, log_of(columns_of(usual, 3, seed)), 0) for seed in range(30)]
    assert np.mean([forecasts(belief)[1] for belief in beliefs]) > 0.78


@pytest.mark.parametrize("as_context", [False, True])
def test_tied_results_do_not_show_another_campaign_to_be_unlike(as_context):
    own, other = columns_of(usual, 4, 0) | {"Y": np.zeros(4)}, columns_of(usual, 60, 50)
    belief = believe(PROBLEM, log_of(own), 0, QUICK, related=[Related("earlier", log_of(other))])
    if as_context:
        belief = believe(
            replace(PROBLEM, context=("S",)), in_contexts(other, own), 0, QUICK, context={"S": "y"}
        )
    assert "assumed to be somewhat alike" in belief.likeness[0].summary
    assert belief.parents()["B"] > 0.5


def test_a_new_context_learns_from_contexts_that_are_unlike_each_other():
    log = in_contexts(columns_of(usual, 40, 1), columns_of(unrelated, 60, 50))
    belief = believe(replace(PROBLEM, context=("S",)), log, 0, QUICK, context={"S": "new"})
    assert min(belief.parents()[name] for name in "BC") > 0.5


def test_a_context_that_may_not_matter_is_not_made_a_cause():
    problem = replace(PROBLEM, context=("S",), forbidden=(("S", "Y"),))
    log = in_contexts(columns_of(unrelated, 60, 50), columns_of(usual, 16, 0))
    assert believe(problem, log, 0, QUICK, context={"S": "y"}).parents()["S"] == 0


def test_a_slip_in_an_unlike_context_is_still_an_outlier():
    other = columns_of(unrelated, 60, 50)
    other["Y"][5] = 999
    log = in_contexts(other, columns_of(usual, 16, 0))
    belief = believe(replace(PROBLEM, context=("S",)), log, 0, QUICK, context={"S": "y"})
    assert (5, belief.outputs[0]) in belief.surrogate.diagnostics.outliers


def test_a_related_logs_unlike_context_is_named_and_not_counted():
    other = in_contexts(columns_of(usual, 60, 51), columns_of(unrelated, 50, 50))
    problem, own = replace(PROBLEM, context=("S",)), in_contexts(columns_of(usual, 16, 0))
    belief = believe(problem, own, 0, QUICK, related=[Related("earlier", other)])
    assert belief.related_rows == 60
    assert belief.likeness[1].summary.startswith("S = y seems too unlike")
