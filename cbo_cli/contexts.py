"""One campaign for each context that a study is asked about, so that none is fitted twice."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from pyrsistent import PMap, pmap

from core.campaign.state import Campaign
from core.history import History
from core.messages import Message
from core.problem import Setting, Value

_MOST_KEPT = 16  # fitted campaigns


class Contexts:
    """The campaigns of one history, by context.

    A context variable has the value that a call states, or else the `standing` one that the study was given,
    or else its `latest` value in the rows.
    """

    def __init__(self, campaign: Campaign, latest: Setting, standing: Setting) -> None:
        self._base = campaign
        self._latest = latest
        self.standing = standing
        self._fitted = lru_cache(_MOST_KEPT)(lambda context: replace(campaign, context=context))

    def completed(self, stated: Setting) -> PMap[str, Value]:
        """Fill in the values that `stated` omits."""
        return pmap({**self._latest, **self.standing, **stated})

    def campaign(self, stated: Setting) -> Campaign:
        return self._fitted(self.completed(stated))

    def after(self, history: History, latest: Setting) -> "Contexts":
        """Return the contexts of a new history, whose last row had the `latest` values."""
        return Contexts(replace(self._base, history=history), {**self._latest, **latest}, self.standing)

    def notices(self, stated: Setting) -> Iterator[str]:
        """Yield notices of what was assumed about the context, and of labels that no row has."""
        context = self.completed(stated)
        unstated = [name for name in self._base.problem.context if name not in (*stated, *self.standing)]
        remedy = "--context NAME=VALUE (in Python, `context=`)"
        if assumed := {name: context[name] for name in unstated if name in context}:
            yield Message(
                f"The advice is for {context_text(assumed)}, as in the latest row.",
                f"Change it with {remedy}.",
            )
        if unknown := [name for name in unstated if name not in context]:
            yield Message(f"No row has a value of {', '.join(unknown)} yet.", f"Give it with {remedy}.")
        for name, value in sorted(context.items()):
            own = _labels_in_use(self._base.history, name)
            if not isinstance(value, str) or value in own:
                continue
            others = [one.name for one in self._base.related if value in _labels_in_use(one.history, name)]
            if others:
                yield (
                    f"Only {' and '.join(others)} has {name} = {value}. The advice is for that label in this "
                    "campaign, whose results may lie at another level. To ask about it as it was run, put "
                    "its rows in this log."
                )
            elif own:
                yield f"No row has {name} = {value}, so it is new. The log has {', '.join(own)}."


def _labels_in_use(history: History, name: str) -> list[str]:
    """List a context's labels that some measured or failed run has."""
    if name not in history.levels or name not in history.names:
        return []
    column = history.values[:, history.names.index(name)]
    failed = {context.get(name) for context in history.failed_contexts.values()}
    return [label for at, label in enumerate(history.levels[name]) if at in column or label in failed]


def context_text(context: Setting) -> str:
    shown = {name: value if isinstance(value, str) else f"{value:.12g}" for name, value in context.items()}
    return ", ".join(f"{name} = {text}" for name, text in shown.items())
