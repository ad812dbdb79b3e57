"""A study's warnings on the terminal: notices above the answer, and cautions below it."""

from cbo_cli.study import Study
from cbo_cli.terminal.output import caution, notice


def show_remarks(study: Study) -> None:
    """Call it once the log is read, and again before `emit`. Nothing is said twice."""
    cautions = study.cautions
    notice(*(message for message in study.warnings if message not in cautions))
    caution(*cautions)
