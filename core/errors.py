"""The two ways in which work can fail without being a bug."""


class InputError(ValueError):
    """The input breaks a rule. The message names the place and the remedy. Commands exit 2."""


class RunError(RuntimeError):
    """Valid work failed on the way, such as diverged training or a broken simulator. Commands exit 1."""
