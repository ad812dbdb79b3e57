"""Requests to a chat model through the OpenAI client, with waits for a server that limits their rate."""

import math
import os
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

from cbo_cli.training.classifier.messages import (
    SCHEMA,
    Groups,
    UnansweredError,
    content_of,
    labels_of,
    question,
)
from core.errors import InputError

LONGEST_WAIT = 60.0  # seconds

RETRIES = 3
FIRST_WAIT = 1.0  # seconds, doubled at each retry, where the server names no time

_FORMATS = (
    {"type": "json_object"},
    {"type": "json_schema", "json_schema": {"name": "approaches", "strict": True, "schema": SCHEMA}},
    None,
)
_REMEDIES = {401: "; check OPENAI_API_KEY", 404: "; check the model and the URL", 429: "; check your quota"}


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the `Retry-After` header asks for, or None if it is absent or invalid.

    It may be a number or a date (RFC 9110, section 10.2.3).
    """
    text = headers.get("retry-after", "")
    try:
        seconds = float(text)
    except ValueError:
        date = parsedate_tz(text)
        seconds = mktime_tz(date) - time.time() if date and date[0] <= 9999 else math.nan
    return max(seconds, 0.0) if math.isfinite(seconds) else None


class Pause:
    """A time before which nothing may be sent, shared by all the requests to one server."""

    def __init__(self) -> None:
        self._until, self._lock = time.monotonic(), threading.Lock()

    def extend(self, seconds: float) -> None:
        with self._lock:
            self._until = max(self._until, time.monotonic() + seconds)

    def wait(self, cancelled: threading.Event) -> None:
        """Block until the pause is over. Raise `UnansweredError` if it is too long, or is cancelled."""
        while (left := self._until - time.monotonic()) > 0:
            if left > LONGEST_WAIT:
                raise UnansweredError(
                    f"the server asked for a pause of over {LONGEST_WAIT:.0f} s; check your rate limit"
                )
            if cancelled.wait(left):
                raise UnansweredError("the request was cancelled")


class Service(AbstractContextManager):
    """A connection to one model. Creating it checks the key, the URL and the extra, and sends nothing."""

    def __init__(self, model: str, url: str, timeout: float) -> None:
        key = _key()
        try:
            import openai
        except ImportError as error:
            raise InputError(
                '--classifier llm needs the `llm` extra, as in `pip install ".[llm]"` in cbo\'s folder.'
            ) from error
        # The client's own retries would also repeat a timeout or a crash, and hold up every step for it.
        self._client = openai.OpenAI(api_key=key, base_url=_url(url), timeout=timeout, max_retries=0)
        self.model, self.url = model, str(self._client.base_url)
        self.notices: list[str] = []  # for the caller to show, since requests run in other threads
        self._pause, self._format = Pause(), 0

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def labels(self, groups: Groups, cancelled: threading.Event | None = None) -> list[list[int]]:
        """Ask for the labels of `groups`.

        Raise `UnansweredError` on a failure, or once `cancelled` is set.
        """
        import openai

        cancelled = cancelled or threading.Event()
        try:
            return labels_of(content_of(self._reply(groups, cancelled)), groups)
        except openai.APITimeoutError:
            raise UnansweredError("the request timed out; raise --classifier-timeout") from None
        except openai.APIStatusError as error:
            status = error.status_code
            raise UnansweredError(f"the server answered {status}{_REMEDIES.get(status, '')}") from None
        except openai.APIConnectionError:
            raise UnansweredError("the server could not be reached; check --classifier-url") from None

    def _reply(self, groups: Groups, cancelled: threading.Event) -> str:
        """Try each response format until the server accepts one. Later requests start from that one."""
        import openai

        for form in _FORMATS[self._format :]:
            try:
                body = self._send(groups, form, cancelled)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                status = error.status_code
                continue
            self._format = _FORMATS.index(form)
            if self._format:
                self._notice(
                    "The llm classifier's server refuses the response_format json_object, so it is asked "
                    f"{'for json_schema' if form else 'without one'}."
                )
            return body
        raise UnansweredError(
            f"the server answered {status}, with and without a response_format; check --classifier-model, "
            "and that the model takes a system message and has room for a few thousand tokens"
        )

    def _send(self, groups: Groups, form: Mapping[str, Any] | None, cancelled: threading.Event) -> str:
        import openai

        request: dict[str, Any] = {"model": self.model, "messages": question(groups)}
        if form:
            request["response_format"] = form
        for attempt in range(RETRIES + 1):
            self._pause.wait(cancelled)
            try:
                # The raw reply, because the client does not validate what it parses.
                return self._client.chat.completions.with_raw_response.create(**request).text
            except openai.APIStatusError as error:
                asked = retry_after(error.response.headers)
                busy = error.status_code == 429 or (error.status_code == 503 and asked is not None)
                if not busy or error.code == "insufficient_quota":
                    raise
                status = error.status_code
                self._pause.extend(FIRST_WAIT * 2**attempt if asked is None else asked)
                self._notice("The llm classifier's server is limiting requests, so training waits for it.")
        raise UnansweredError(f"the server answered {status} {RETRIES + 1} times; check your rate limit")

    def _notice(self, message: str) -> None:
        if message not in self.notices:
            self.notices.append(message)


def _key() -> str:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not key:
        raise InputError("--classifier llm needs a key in OPENAI_API_KEY. Set it, or use --classifier local.")
    if not (key.isascii() and key.isprintable()):
        raise InputError("OPENAI_API_KEY holds characters that no key has. Copy the key again.")
    return key


def _url(given: str) -> str | None:
    """Validate the base URL. It is saved with the run, so it may hold no secret; messages never repeat it."""
    url = given or os.environ.get("OPENAI_BASE_URL")
    if url is None:
        return None
    refusal = InputError(
        f"{'--classifier-url' if given else 'OPENAI_BASE_URL'} must look like https://host/v1, with no "
        "password or query. The key goes in OPENAI_API_KEY."
    )
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise refusal from None
    if not usable or not url.isprintable() or "@" in parts.netloc or parts.query:
        raise refusal
    return url
