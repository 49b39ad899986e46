"""Finding and opening files, on a local disk or behind any fsspec URL."""

import os
import posixpath
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, BinaryIO

from spkdask.corpus.containers import HEADERLESS
from spkdask.errors import InputError

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".au", ".flac", ".m4a", ".mp3", ".mp4", ".oga", ".ogg", ".opus"}
    | {".rf64", ".sph", ".w64", ".wav", ".webm", ".wv1", ".wv2"}
    | {".3gp", ".aifc", ".amr", ".awb", ".caf", ".m4b", ".mka", ".mp2", ".nist", ".spx", ".wma"}
    | {".wv", *HEADERLESS}
)

REMOTE_BLOCK_BYTES = 1 << 22  # s3fs would fetch 50 MB to read a header
CHANGE_MARKS = ("ETag", "etag", "LastModified", "last_modified", "mtime", "updated", "created")

SETTLING_NANOSECONDS = 2 * 10**9
"""A file's times are this coarse on some disks, so one just written may change again unseen."""

Location = str | os.PathLike[str]


def is_url(path: str) -> bool:
    return "://" in path


def resolve_path(base: str, path: str) -> str:
    """Make `path` absolute, starting from the folder `base`. Either may be a URL."""
    path, base = _plain(path), _plain(base)
    if is_url(path):
        return path
    if path.startswith("~"):
        path = os.path.expanduser(path).replace("\\", "/")  # noqa: PTH111
    # Strings, because pathlib takes ten times as long and a manifest may have a million rows.
    if _is_absolute(path):
        return posixpath.normpath(path)
    if is_url(base):
        scheme, _, folder = base.rpartition("://")
        return f"{scheme}://{posixpath.normpath(posixpath.join(folder, path))}"
    if not _is_absolute(base):
        base = os.path.abspath(base).replace("\\", "/")  # noqa: PTH100
    return posixpath.normpath(f"{base.rstrip('/')}/{path}")


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or (path[1:3] == ":/" and path[0].isalpha())


def _plain(path: str) -> str:
    """Local paths take forward slashes, whichever system wrote them."""
    if path.startswith("file://"):
        path = re.sub("^file://(/(?=[A-Za-z]:))?", "", path)
    return path if is_url(path) else path.replace("\\", "/")


def parent(path: str) -> str:
    return resolve_path(path, "..")


def file_system(path: str) -> tuple[Any, str]:
    """The fsspec file system that holds `path`, and the path's name there."""
    import fsspec  # slow to import, and reading a local file does without it

    if not is_url(path):
        return fsspec.filesystem("file"), path
    try:
        return fsspec.core.url_to_fs(path)
    except (ImportError, ValueError) as error:
        remedy = "; for S3, install spkdask[s3]" if path.startswith("s3") else ""
        raise InputError(f"{path}: {error}{remedy}") from None


def exists(path: str) -> bool:
    system, name = _freshly_listed(path)
    return bool(system.exists(name))


def is_file(path: str) -> bool:
    """A web server answers for a folder as for a file, so a URL must also have a suffix."""
    system, name = _freshly_listed(path)
    return bool(system.isfile(name) and (suffix(path) or not is_url(path)))


def _freshly_listed(path: str) -> tuple[Any, str]:
    """fsspec trusts an earlier listing of the folder, which may predate an edit."""
    system, name = file_system(path)
    system.invalidate_cache(name)
    return system, name


def open_bytes(path: str) -> BinaryIO:
    """Open a file for reading. Its name is taken literally, never as a pattern."""
    try:
        if not is_url(path):
            return open(path, "rb")  # noqa: PTH123
        system, name = _freshly_listed(path)
        return system.open(name, "rb", block_size=REMOTE_BLOCK_BYTES)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise InputError(f"{path}: is a folder; name a file") from None
    except (OSError, ValueError) as error:
        # A network's fault may pass, and is not the input's.
        if is_url(path) and not isinstance(error, PermissionError):
            raise
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be opened: {cause}") from None


def audio_files(folder: Location) -> list[str]:
    """Every audio file under `folder`, sorted. Links are followed and hidden names skipped."""
    return [path for path in all_files(folder) if suffix(path) in AUDIO_SUFFIXES]


def suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def all_files(folder: Location) -> list[str]:
    folder = resolve_path(".", os.fspath(folder)).rstrip("/")
    if is_url(folder):
        system, name = file_system(folder)
        system.invalidate_cache()
        try:
            below = [found[len(name) :] for found in system.find(name)]
        except Exception as error:  # each file system has errors of its own
            raise InputError(
                f"{folder}: cannot be listed ({error}); name its files in a manifest"
            ) from None
    else:
        below = [found[len(folder) :].replace(os.sep, "/") for found in _walk(folder)]
    return sorted(folder + name for name in below if "/." not in name)


def _walk(folder: str) -> list[str]:
    files: list[str] = []
    visited = set()
    for root, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(root)) in visited:  # a link back into the tree
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        files += [f"{root}/{name}" for name in names]
    return files


def file_stamps(paths: Sequence[str]) -> list[str | None]:
    """For each file, a text that changes when the file does; None if none can be trusted."""
    remote = _remote_stamps([path for path in paths if is_url(path)])
    return [remote.get(path) if is_url(path) else _local_stamp(path) for path in paths]


def _local_stamp(path: str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    # tar and container layers restore the time of modification, but nothing restores ctime.
    times = status.st_mtime_ns, status.st_ctime_ns
    if any(abs(time.time_ns() - moment) < SETTLING_NANOSECONDS for moment in times):
        return None
    return ":".join(map(str, [status.st_size, status.st_ino, *times]))


def _remote_stamps(urls: list[str]) -> dict[str, str]:
    """List each folder once: an object store answers for a thousand files in one request."""
    folders = defaultdict(list)
    for url in urls:
        folders[url.rpartition("/")[0]].append(url)
    stamps = {}
    for folder, members in folders.items():
        system, name = file_system(folder)
        system.invalidate_cache()
        try:
            listing = system.ls(name, detail=True)
        except Exception:  # a web server may refuse listings, with an error of its client's own
            continue
        entries = {posixpath.basename(entry["name"]): entry for entry in listing}
        for url in members:
            entry = entries.get(posixpath.basename(url), {})
            marks = [entry[key] for key in CHANGE_MARKS if entry.get(key)]
            if marks:
                stamps[url] = ":".join(map(str, [entry["size"], *marks]))
    return stamps
