"""Which operating system this is, and how to quote a command for its shell."""

import shlex
import sys

WINDOWS = sys.platform == "win32"


def command_line(*words: object) -> str:
    """Quote a command, or part of one, for cmd.exe on Windows and for a POSIX shell elsewhere."""
    if WINDOWS:
        import mslex

        return mslex.join(list(map(str, words)))
    return shlex.join(map(str, words))
