"""Finding and opening files, on a local disk or behind any fsspec URL."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, BinaryIO

from spkdask.errors import InputError

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aiff", ".au", ".flac", ".m4a", ".mp3", ".mp4", ".oga", ".ogg", ".opus"}
    | {".rf64", ".sph", ".w64", ".wav", ".webm", ".wv1", ".wv2"}
)

REMOTE_BLOCK_BYTES = 1 << 22  # s3fs would fetch 50 MB to read a header
CHANGE_MARKS = ("ETag", "etag", "LastModified", "last_modified", "mtime", "updated", "created")

Location = str | os.PathLike[str]


def is_url(path: str) -> bool:
    return "://" in path


def resolve_path(base: str, path: str) -> str:
    """Make `path` absolute, starting from the folder `base`. Either may be a URL."""
    if is_url(path):
        return path.removeprefix("file://")
    path = path.replace("\\", "/")  # lists written on Windows
    if path.startswith("~"):
        path = os.path.expanduser(path)  # noqa: PTH111
    base = base.removeprefix("file://")
    if is_url(base) and not path.startswith("/"):
        scheme, _, folder = base.rpartition("://")
        return f"{scheme}://{posixpath.normpath(posixpath.join(folder, path))}"
    # Strings, because pathlib takes ten times as long and a manifest may have a million rows.
    joined = path if path.startswith("/") else f"{base.rstrip('/') if base else '.'}/{path}"
    return os.path.abspath(joined)  # noqa: PTH100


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
    system, name = file_system(path)
    return bool(system.exists(name))


def open_bytes(path: str) -> BinaryIO:
    """Open a file for reading. Its name is taken literally, never as a pattern."""
    try:
        if not is_url(path):
            return open(path, "rb")  # noqa: PTH123
        system, name = file_system(path)
        return system.open(name, "rb", block_size=REMOTE_BLOCK_BYTES)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except IsADirectoryError:
        raise InputError(f"{path}: is a folder; name a file") from None
    except (PermissionError, NotADirectoryError) as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror or error}") from None


def audio_files(folder: Location) -> list[str]:
    """Every audio file under `folder`, sorted. Links are followed and hidden names skipped."""
    folder = resolve_path(".", os.fspath(folder)).rstrip("/")
    if is_url(folder):
        system, name = file_system(folder)
        below = [found[len(name) :] for found in system.find(name)]
    else:
        below = [found[len(folder) :] for found in _walk(folder)]
    return sorted(
        folder + name
        for name in below
        if "/." not in name and posixpath.splitext(name)[1].lower() in AUDIO_SUFFIXES
    )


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
    """For each file, a text that changes when the file does; None if it cannot be found."""
    remote = _remote_stamps([path for path in paths if is_url(path)])
    return [remote.get(path) or _local_stamp(path) for path in paths]


def _local_stamp(path: str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return f"{status.st_size}:{status.st_mtime_ns}"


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
        except OSError:
            continue
        entries = {posixpath.basename(entry["name"]): entry for entry in listing}
        for url in members:
            entry = entries.get(posixpath.basename(url), {})
            marks = [entry[key] for key in CHANGE_MARKS if entry.get(key)]
            if marks:
                stamps[url] = ":".join(map(str, [entry["size"], *marks]))
    return stamps
