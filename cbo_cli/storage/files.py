"""Reading, replacing and locking files, so that a crash or a second command loses nothing.

The operating system's errors are turned into messages that tell the user what to do.
"""

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cbo_cli import host
from core.errors import InputError, RunError

# What a network share or a FUSE mount answers to a call that it does not have.
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)

_WRONG_PLACE = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.ELOOP,
)
_SHARING_VIOLATIONS = (32, 33)  # Windows' own numbers.
_CLOSE = "Close the file in Excel, or whichever program has it open, and run the command again."

# Seconds between tries. On Windows, virus scanners and sync clients hold a new file for a moment.
PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)


def read_bytes(path: Path, limit: int) -> bytes:
    """Return the content of a file or pipe. More than `limit` bytes is an error."""
    try:
        with path.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            # A pipe has no size, and asking for `limit` bytes at once would reserve them all.
            blocks = [stream.read(size)] if size <= limit else []
            while size <= limit and (block := stream.read(2**20)):
                blocks.append(block)
                size += len(block)
    except OSError as error:
        raise _read_error(path, error) from error
    if size > limit:
        raise InputError(f"{path} is larger than the limit of {limit // 2**20:,} MiB. Use a smaller file.")
    return b"".join(blocks)


def write_atomically(path: Path, data: bytes) -> tuple[str, ...]:
    """Replace the content of `path` with `data`, or raise and leave the file as it was.

    A temporary file is written and then renamed, keeping symbolic links, owner, group and permissions. If
    that would lose one of these or a hard link, and `data` only extends the file, the rest is appended in
    place. Otherwise the notices that are returned say what was lost.
    """
    real = Path(os.path.realpath(path))
    draft = _beside(real, f"{os.getpid()}.tmp")
    check_writable(path)
    try:
        with draft.open("wb") as stream:
            lost = _copy_ownership(real, draft) if real.exists() else ()
            if lost and _extend(real, data):
                return ()
            stream.write(data)
            stream.flush()
            sync(stream.fileno())
        _with_retries(path, lambda: draft.replace(real))
    except OSError as error:
        raise _write_error(path, error) from error
    finally:
        _discard(draft)
    return (*_loss_notices(path, lost), *_sync_folder(real))


def rename(source: Path, target: Path) -> None:
    """Move a file or folder that was just written to an unused name."""
    _with_retries(target, lambda: source.rename(target))


def sync(descriptor: int) -> None:
    """Flush an open file or folder to the disk, if its file system supports that."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def check_writable(path: Path) -> None:
    """Refuse a read-only file, a device or a pipe, which renaming would replace regardless.

    A file that another program holds open is refused too, so that the user hears of it before the work.
    """
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises in a folder that cannot be searched)
        return
    if not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Choose another path.")
    if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise InputError(f"Cannot write {path}: it is read-only. Make it writable, or work on a copy.")
    _with_retries(path, lambda: os.close(os.open(path, os.O_WRONLY)))


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Lock a log or run directory, which need not exist yet, against other commands.

    The lock is on a hidden file beside `path`, because `path` itself gets replaced. The system releases it
    when the process dies, and the next holder removes the temporary files that the dead one left.
    """
    from filelock import FileLock, Timeout  # Imported here, as commands that only read do not need it.

    real = Path(os.path.realpath(path))
    marker = _beside(real, "lock")
    lock = FileLock(marker, blocking=False, mode=0o666)  # Whoever shares the log must be able to take it.
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"{path} is in use by another cbo command. Wait for it to finish.") from error
    except OSError as error:
        raise _write_error(path, error) from error
    try:
        _remove_drafts(real)
        yield
    finally:
        # Safe while held: filelock turns down a lock on a removed file. Windows cannot remove an open file.
        if not host.WINDOWS:
            _discard(marker)
        lock.release()


def _beside(path: Path, suffix: str) -> Path:
    return path.parent / f".{path.name}.{suffix}"


def _remove_drafts(path: Path) -> None:
    prefix = _beside(path, "").name
    for draft in path.parent.glob(".*.tmp"):
        if draft.stem.startswith(prefix) and draft.stem.removeprefix(prefix).isdecimal():
            _discard(draft)


def _discard(leftover: Path) -> None:
    """Remove a temporary file if possible. An error here would make the user repeat work that succeeded."""
    with suppress(OSError):
        leftover.unlink()


def _with_retries(path: Path, action: Callable[[], object]) -> None:
    """Run `action`, retrying for a moment while another program holds `path` open.

    The file's permissions are known to allow the action, so a denial is taken to mean that as well.
    """
    for pause in (*PAUSES, None):
        try:
            action()
            return
        except OSError as error:
            if not (_held_open(error) or error.errno == errno.EACCES):
                raise
            if pause is None:
                raise _open_elsewhere("write", path, error) from error
            time.sleep(pause)


def _extend(path: Path, data: bytes) -> bool:
    """If `data` begins with the file's content, append the rest in place, all or none, and return True."""
    before = path.read_bytes()
    if not data.startswith(before):
        return False
    with path.open("ab", buffering=0) as stream:
        try:
            rest = memoryview(data)[len(before) :]
            while rest:
                rest = rest[stream.write(rest) :]
            sync(stream.fileno())
        except BaseException:
            stream.truncate(len(before))
            raise
    return True


def _sync_folder(path: Path) -> tuple[str, ...]:
    """Make a rename survive a power cut. The file is in place already, so a failure is at most a notice."""
    if host.WINDOWS:
        return ()
    try:
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EBADF):
            return (
                f"{path} is saved, but a power cut now could undo that: {error.strerror}. Check the disk.",
            )
    return ()


def _copy_ownership(old: Path, new: Path) -> tuple[str, ...]:
    """Give `new` the owner, group and permissions of `old`, and return what replacing `old` would still lose.

    Only root may give a file away, and some shares refuse each of these calls, so their errors are ignored
    and the outcome is checked instead.
    """
    before = old.stat()
    if sys.platform != "win32" and not host.WINDOWS:
        for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    for copy in (shutil.copymode, shutil.copystat):  # The second brings Linux's access control lists.
        with suppress(OSError):
            copy(old, new)
    after = new.stat()
    lost = {
        "owner": before.st_uid != after.st_uid,
        "group": before.st_gid != after.st_gid,
        "permissions": stat.S_IMODE(before.st_mode) != stat.S_IMODE(after.st_mode) and not host.WINDOWS,
        "links": before.st_nlink > 1,
    }
    return tuple(name for name, changed in lost.items() if changed)


def _loss_notices(path: Path, lost: tuple[str, ...]) -> tuple[str, ...]:
    """Tell the user what `path` lost when it was replaced."""
    start, said = f"{path} had to be replaced by a new file", []
    if rights := [name for name in lost if name != "links"]:
        said.append(
            f"{start}, and its {' and '.join(rights)} could not be kept. See that others can still use it."
        )
    if "links" in lost:
        said.append(
            f"{start}, so its other hard links keep the old content. A symbolic link would follow it."
        )
    return tuple(said)


def any_error(error: OSError) -> InputError | RunError:
    """Classify a system error: an unusable path is bad input, and a failing disk is a failed run."""
    if _held_open(error, error.filename):
        return _open_elsewhere("use", error.filename or "a file", error)
    cause = f"{error.filename}: {_cause(error)}" if error.filename else _cause(error)
    bad_path = FileNotFoundError | FileExistsError | IsADirectoryError | NotADirectoryError | PermissionError
    if isinstance(error, bad_path) or _bad_name(error):
        return InputError(f"{cause}. Check the path and its permissions.")
    return RunError(f"{cause}. Check the disk and its free space, then run the command again.")


def _held_open(error: OSError, path: Path | str | None = None) -> bool:
    """Whether another program has the file open. `open` on Windows reports that as a plain denial."""
    if getattr(error, "winerror", None) in _SHARING_VIOLATIONS or error.errno in (errno.EBUSY, errno.ETXTBSY):
        return True
    return host.WINDOWS and error.errno == errno.EACCES and path is not None and os.path.isfile(path)  # noqa: PTH113


def _bad_name(error: OSError) -> bool:
    """Whether a file's name is too long or invalid. Windows forbids any of <>:"|?* in a name."""
    invalid = error.errno == errno.EINVAL and error.filename is not None
    return invalid or error.errno == errno.ENAMETOOLONG


def _open_elsewhere(action: str, path: Path | str, error: OSError) -> InputError:
    return InputError(
        f"Cannot {action} {path}: {_cause(error)}. {_CLOSE} If none has, check the file's permissions."
    )


def _read_error(path: Path, error: OSError) -> InputError:
    if _held_open(error, path):
        return _open_elsewhere("read", path, error)
    cause = "it is a folder" if host.WINDOWS and os.path.isdir(path) else _cause(error)  # noqa: PTH112
    return InputError(f"Cannot read {path}: {cause}. Check the path.")


def _write_error(path: Path, error: OSError) -> InputError | RunError:
    start = f"Cannot write {path}: {_cause(error)}."
    if _held_open(error, error.filename):
        return _open_elsewhere("write", path, error)
    if _bad_name(error):
        return InputError(f"{start} Choose a shorter or plainer name.")
    if error.errno in _WRONG_PLACE:
        return InputError(f"{start} Choose a folder that you can write to.")
    if error.errno in (errno.ENOLCK, *_UNSUPPORTED):
        return InputError(f"{start} Its file system cannot lock or replace a file. Work on a local copy.")
    return RunError(f"{start} Check that the disk has room, then try again.")


def _cause(error: OSError) -> str:
    return error.strerror or str(error)
