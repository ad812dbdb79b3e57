"""The encoding of a text file: the one that the user names, or else the one that charset-normalizer finds."""

import codecs
from dataclasses import dataclass

from charset_normalizer import from_bytes

from core.errors import InputError

# A short table cannot tell one 8-bit code page from another, so only one is a candidate. The library takes
# a file for UTF-16 or UTF-32 only if it starts with a byte-order mark.
_CANDIDATES = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Codecs that write a byte-order mark at each call, and those that do the same work without it.
_WITHOUT_MARK = {
    "utf-8-sig": ("utf-8",),
    "utf-16": ("utf-16-le", "utf-16-be"),
    "utf-32": ("utf-32-le", "utf-32-be"),
}


@dataclass(frozen=True)
class Encoding:
    """A codec and the file's byte-order mark, kept apart so that appended text does not repeat the mark."""

    codec: str = "utf-8"
    mark: bytes = b""

    def decode(self, data: bytes) -> str:
        return data[len(self.mark) :].decode(self.codec)


def detect_encoding(data: bytes, label: str, remedy: str = "Save it as UTF-8.") -> Encoding:
    """Return the encoding of the file `label`: Unicode if `data` decodes as such, or else Windows-1252."""
    # The library scores how much a sample looks like prose, which rejects good tables that have signs such
    # as ° or µ. With an empty sample, it takes the first candidate that decodes the whole file.
    match = from_bytes(
        data,
        cp_isolation=_CANDIDATES,
        steps=1,
        chunk_size=0,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(f"{label} is not UTF-8, UTF-16 or Windows-1252 text. {remedy}")
    return _with_mark(data, codec_named(match.encoding))


def named_encoding(data: bytes, label: str, name: str) -> Encoding:
    """Return the encoding that `--encoding` names. An error gives the first line that it cannot decode."""
    encoding = _with_mark(data, codec_named(name))
    try:
        encoding.decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{label}, line {line}: not {name} text. Give another --encoding, or save it as UTF-8."
        ) from error
    return encoding


def codec_named(name: str) -> str:
    """Return Python's own name for a text encoding, such as cp1251 for windows-1251."""
    try:
        "text".encode(name)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"--encoding {name!r} is not a text encoding. Give one such as utf-8, windows-1251 or cp932."
        ) from error
    return codecs.lookup(name).name


def _with_mark(data: bytes, codec: str) -> Encoding:
    """Separate the byte-order mark of `data` from its codec. An empty file gets the codec's usual mark."""
    forms = _WITHOUT_MARK.get(codec, (codec,))
    for form in forms:
        mark = "\ufeff".encode(form, "ignore")
        if data.startswith(mark) or (not data and form != codec):
            return Encoding(form, mark)
    return Encoding(forms[0])
