"""`cbo benchmark stopping`."""

from tests.support.cli import cbo_json
from tests.support.studies import refusal


def test_a_short_run_lists_its_stages_and_judges_nothing():
    answer = cbo_json("benchmark", "stopping", "--suite", "random", "--systems", 1, "--policy", "greedy")
    (campaign,) = answer["campaigns"]
    assert [stage["rows"] for stage in campaign["stages"]] == [105, 110, 115, 120]
    assert round(campaign["stages"][0]["advice"]["10%"]["tolerance"], 9) == 0.1
    assert (answer["complete"], answer["checks"]) == (False, [])


def test_the_tables_need_their_folder():
    assert "--tables" in refusal("benchmark", "stopping", "--suite", "tables")
