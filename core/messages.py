"""Notices and cautions that end with advice on configuration.

Whoever runs a command can act on such advice, which names flags or keys of the problem file. A colleague who
reads the report cannot, and is told only the finding.
"""

from collections.abc import Iterable


class Message(str):
    """The text of a `finding` followed by its `advice`. Either may be empty.

    A plain string is all finding, so text that is built from a message must use `prefixed` or `parts_of`.
    """

    finding: str
    advice: str

    def __new__(cls, finding: str, advice: str = "") -> "Message":
        message = super().__new__(cls, " ".join(filter(None, (finding, advice))))
        message.finding, message.advice = finding, advice
        return message


def parts_of(message: str) -> tuple[str, str]:
    """Return the finding and the advice of any message."""
    return (message.finding, message.advice) if isinstance(message, Message) else (message, "")


def prefixed(prefix: str, message: str) -> Message:
    """Put `prefix`, such as the name of a file, at the start of a message."""
    finding, advice = parts_of(message)
    return Message(prefix + finding, advice) if finding else Message("", prefix + advice)


def findings(messages: Iterable[str]) -> list[str]:
    """Return the messages without their advice, leaving out those that are nothing else."""
    return [finding for finding, _ in map(parts_of, messages) if finding]
