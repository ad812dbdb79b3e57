"""Published tables, unedited."""

import math
import statistics

import pytest

from tests.support.cli import cbo_json
from tests.support.studies import read_log, settings


def knob_flags(*names):
    return [part for name in names for part in ("--knob", name)]


def numbers(rows, name):
    return [float(row[name]) for row in rows if row[name] not in ("", "PENDING", "DATA")]


@pytest.mark.parametrize(("flags", "seeds"), [(["--designed"], 3), ([], 1)])
def test_the_best_arylation_is_one_that_yielded_85(shared_data, flags, seeds):
    """The designed model's two best settings nearly tie, so its choice is averaged over seeds."""
    path, yields = shared_data / "lab_logs/edbo_direct_arylation.csv", []
    for seed in range(seeds):
        answer = cbo_json("suggest", path, "--target", "yield", "--maximize", "--seed", seed, *flags)
        best = answer["best"]["set"]
        same = [row for row in read_log(path) if all(row[name] == str(value) for name, value in best.items())]
        yields.append(statistics.mean(numbers(same, "yield")))
        assert answer["rows"]["used"] == 1728
        # An analysis of variance gives each of these an F ratio above 40.
        causes = ("Base_SMILES", "Ligand_SMILES", "Solvent_SMILES", "Temp_C")
        assert min(answer["parents"][name] for name in causes) > 0.5
    assert statistics.mean(yields) >= 85


@pytest.mark.parametrize(
    ("file", "target", "knobs", "used", "pending"),
    [
        ("edbo_mitsunobu_init.csv", "yield", (), 10, 0),
        ("summit_reizman_suzuki.csv", "yld", ("catalyst", "t_res", "temperature", "catalyst_loading"), 96, 0),
        (
            "edboplus_crosscoupling_excerpt.csv",
            "yield",
            ("Ligand", "Additive", "Ni source", "Solvent", "Photosource", "Concentration"),
            21,
            500,
        ),
    ],
)
def test_a_reaction_log_gives_settings_of_its_own_kind(shared_data, file, target, knobs, used, pending):
    path = shared_data / "lab_logs" / file
    answer = cbo_json("suggest", path, "--target", target, "--maximize", "--designed", *knob_flags(*knobs))
    rows = read_log(path)
    assert (answer["rows"]["used"], answer["rows"]["pending"]) == (used, pending)
    for setting in (*settings(answer), answer["best"]["set"]):
        assert set(setting) == set(knobs or (name for name in rows[0] if name.endswith("_index")))
        for name, value in setting.items():
            if isinstance(value, str):
                assert value in {row[name] for row in rows}
            else:
                assert min(numbers(rows, name)) <= value <= max(numbers(rows, name))
    yields = numbers(rows, target)
    assert statistics.mean(yields) < answer["best"]["mean"] < 1.3 * max(yields)


@pytest.mark.parametrize(
    ("file", "target", "sign", "total"),
    [
        ("pvlab_perovskite.csv", "Instability index", -1, 1),
        ("pvlab_p3ht.csv", "Conductivity (measured) (S/cm)", 1, 100),
    ],
)
def test_a_blend_is_a_mixture_near_good_rows(shared_data, file, target, sign, total):
    path = shared_data / "lab_logs" / file
    answer = cbo_json(
        "suggest", path, "--target", target, "--maximize" if sign > 0 else "--minimize", "--designed"
    )
    for setting in (*settings(answer), answer["best"]["set"]):
        assert sum(setting.values()) == pytest.approx(total)
    rows, best = read_log(path), answer["best"]["set"]
    near = sorted(rows, key=lambda row: math.dist([float(row[name]) for name in best], best.values()))[:5]
    scores = sorted(sign * value for value in numbers(rows, target))
    assert sign * sum(numbers(near, target)) / 5 > scores[len(scores) * 2 // 3]


def test_sachs_uses_every_row_and_finds_a_known_cause(shared_data):
    flags = ("--target", "akt", "--minimize", *knob_flags("pka", "mek"))
    answer = cbo_json("suggest", shared_data / "sachs/sachs.csv", *flags)
    assert answer["rows"] == {"used": 7466, "pending": 0, "failed": 0, "skipped": 0}
    assert set(settings(answer)[0]) <= {"pka", "mek"}
    assert answer["best"]["mean"] > 0  # As is every measured level.
    known = [edge["from"] for edge in read_log(shared_data / "sachs/edges.csv") if edge["to"] == "akt"]
    assert len(answer["parents"]) == 10
    # These rows fit the model badly, so they show a link and leave its direction open.
    likeliest = max(answer["parents"], key=answer["parents"].get)
    assert likeliest in known
    assert sum(e["probability"] for e in answer["edges"] if {e["from"], e["to"]} == {likeliest, "akt"}) > 0.5


def test_petshop_is_usable_without_a_complete_row(shared_data):
    path = shared_data / "petshop/latency.csv"
    answer = cbo_json("suggest", path, "--target", "PetSite", "--minimize")
    latencies = numbers(read_log(path), "PetSite")
    assert sum(answer["rows"].values()) == 589
    assert answer["rows"]["used"] >= len(latencies)
    assert 0 < answer["best"]["mean"] < statistics.mean(latencies)
    assert any("observation" in warning for warning in answer["warnings"])
