"""Small logs and problems for the tests of `suggest`, `optimize` and `Study`."""

import csv

from tests.support.cli import cbo, cbo_json


def write_log(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def read_log(path):
    with path.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def problem_text(knobs, top="designed = true", tables=""):
    """A problem file that maximises y."""
    return f'target = "y"\ngoal = "maximize"\n{top}\n[knobs]\n{knobs}\n{tables}\n'


def suggest_command(folder, rows, problem):
    (folder / "problem.toml").write_text(problem, encoding="utf-8")
    return "suggest", write_log(folder / "log.csv", rows), "--problem", folder / "problem.toml"


def suggest(folder, rows, problem, *flags):
    """The JSON answer of `cbo suggest` for `rows`."""
    return cbo_json(*suggest_command(folder, rows, problem), *flags)


def refusal(*arguments):
    """The message of a command that must exit 2."""
    result = cbo(*arguments)
    assert (result.code, result.stdout) == (2, ""), result.stderr
    return result.stderr


def settings(answer):
    return [suggestion["set"] for suggestion in answer["suggestions"]]
