"""A folder that several machines write to, on a local disk or behind any fsspec URL."""

import errno
import json
import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from spkdask.corpus.paths import Location, file_system, is_url, resolve_path
from spkdask.hashing import digest

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
BLOCK_BYTES = 4096
REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class Folder:
    url: str

    @classmethod
    def at(cls, location: Location) -> Self:
        return cls(resolve_path(".", os.fspath(location)).rstrip("/"))

    @property
    def is_local(self) -> bool:
        return not is_url(self.url)

    @property
    def files(self) -> Any:
        """The fsspec file system, with nothing remembered: other machines write here too."""
        files = self._location[0]
        files.invalidate_cache()
        return files

    def path(self, name: str) -> str:
        return f"{self._location[1]}/{name}".rstrip("/")

    def might_have(self, name: str) -> bool:
        """Looks in each folder's listing, as NFS remembers for a minute that a name was missing."""
        if not self.is_local:
            return True
        parts = name.split("/") if name else []
        try:
            return all(
                part in os.listdir(self.path("/".join(parts[:at])))  # noqa: PTH208
                for at, part in enumerate(parts)
            )
        except (FileNotFoundError, NotADirectoryError):
            return False

    def find(self, name: str) -> dict[str, int]:
        """The size of every file at or under `name`, by its name within this folder."""
        found: dict[str, Any] = {}
        with suppress(FileNotFoundError):  # as for a bucket that does not exist
            found = self.files.find(self.path(name), detail=True) if self.might_have(name) else {}
        start = len(self.path("")) + 1
        return {path[start:]: entry["size"] for path, entry in found.items()}

    def remove(self, name: str) -> None:
        """Remove a file or a tree, if it is there."""
        files = self.files
        with suppress(FileNotFoundError):
            if not self.is_local:  # a remote `rm` takes * and [ in the folder's name for a pattern
                _for_each(lambda found: files.rm_file(self.path(found)), self.find(name))
            elif self.might_have(name):
                files.rm(self.path(name), recursive=True)

    def move(self, source: str, target: str) -> None:
        """Rename a tree. An object store cannot, so there it is copied, and left to be removed."""
        if self.is_local:
            Path(self.path(source)).replace(self.path(target))
            return
        files = self.files

        def copy(name: str) -> None:
            files.cp_file(self.path(name), self.path(target + name.removeprefix(source)))

        _for_each(copy, self.find(source))

    def read_ranges(self, name: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        if not self.is_local:
            starts, ends = map(list, zip(*ranges, strict=True))
            parts = self.files.cat_ranges([self.path(name)] * len(ranges), starts, ends)
            for error in (part for part in parts if isinstance(part, Exception)):
                raise error
            return parts
        with Path(self.path(name)).open("rb", buffering=0) as file:
            return [file.read(end - file.seek(start)) for start, end in ranges]

    def read_json(self, name: str) -> Any:
        """A small JSON file, or None if it is absent or is not JSON."""
        with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
            content = self.files.cat_file(self.path(name)) if self.might_have(name) else b""
            with suppress(ValueError):
                return json.loads(content)
        return None

    def read_record(self, name: str) -> Any:
        """The value that `write_record` was given, or None if it is absent or has changed since."""
        match self.read_json(name):
            case {"value": value, "digest": expected} if digest(value) == expected:
                return value
        return None

    def write_record(self, name: str, value: object, *, exclusive: bool = False) -> None:
        content = json.dumps({"value": value, "digest": digest(value)}).encode()
        try:
            self.write_bytes(name, content, exclusive=exclusive)
        except OSError as error:
            fits = len(content) <= BLOCK_BYTES and self.is_local and not exclusive
            if not (error.errno in DISK_FULL and fits and self.find(name)):
                raise
            # The old record's block is still ours, so a run can say that the disk is full.
            with Path(self.path(name)).open("r+b") as file:
                file.write(content)
                file.truncate()

    def write_bytes(self, name: str, *content: Any, exclusive: bool = False) -> None:
        """Replace a file in one step, or with `exclusive` raise FileExistsError if it is there."""
        if not self.is_local:
            mode = "create" if exclusive else "overwrite"
            self.files.pipe_file(self.path(name), b"".join(content), mode=mode)
            return
        path = Path(self.path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        if exclusive:
            with path.open("xb") as file:
                file.writelines(content)
            return
        draft = Path(f"{path}.{uuid.uuid4().hex}.partial")
        try:
            with draft.open("wb", buffering=1 << 20) as file:
                file.writelines(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    @cached_property
    def _location(self) -> tuple[Any, str]:
        return file_system(self.url)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)  # each machine makes its own connection


def _for_each(request: Callable[[str], object], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(request, names))
