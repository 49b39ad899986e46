"""The folder of a run, on a local disk or behind any fsspec URL.

DIR/results.zarr              the labelled results
DIR/store/format.json         marks the folder as a run's, with its format version
DIR/store/STAGE/RECIPE/BATCH  a Zarr group of features, codes, models or scores
DIR/store/*.json, lease/      small records, each with a digest of its value
"""

import errno
import json
import os
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from spkdask.corpus.paths import Location, file_system, is_url, resolve_path
from spkdask.errors import InputError
from spkdask.hashing import digest

FORMAT_VERSION = 1
FORMAT_RECORD = "store/format.json"
STATUS_RECORD = "store/status.json"
RESULTS = "results.zarr"

METADATA_PREFIXES = ("zarr.json", ".z")
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
BLOCK_BYTES = 4096
REQUESTS_AT_ONCE = 16


class _GuardedStore(WrapperStore[Store]):
    """Zarr reads a lost chunk as zeros, and empties an array before it writes it. This does not.

    A task that runs twice then writes the same bytes over themselves, unseen by any reader.
    """

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self._store.get(key, prototype, byte_range)
        if value is None and not key.rpartition("/")[2].startswith(METADATA_PREFIXES):
            raise FileNotFoundError(f"the chunk {key} is missing")
        return value

    async def delete_dir(self, prefix: str) -> None:
        pass


@dataclass(frozen=True)
class RunFolder:
    url: str

    @classmethod
    def at(cls, location: Location) -> Self:
        return cls(resolve_path(".", os.fspath(location)).rstrip("/"))

    @classmethod
    def existing(cls, location: Location) -> Self:
        folder = cls.at(location)
        if folder.identity() is None and folder.read_record(STATUS_RECORD) is None:
            raise InputError(f"{folder.url}: holds no run; name the folder that was given to --out")
        return folder

    @classmethod
    def create(cls, location: Location) -> Self:
        """The run at `location`, made if there is none. Other files there are left alone."""
        folder = cls.at(location)
        if folder.identity() is not None:
            return folder
        mark = {"version": FORMAT_VERSION, "id": uuid.uuid4().hex}
        try:
            if folder.read_record(STATUS_RECORD) is None:  # otherwise a run has lost only its mark
                folder._require_room()
            folder.write_bytes(FORMAT_RECORD, json.dumps(mark).encode())
        except FileNotFoundError as error:
            raise InputError(f"{folder.url}: cannot be made ({error}); check its name") from None
        return folder

    def identity(self) -> str | None:
        """A random name that tells this run's folder from any other at the same path."""
        try:
            mark = self.read_json(FORMAT_RECORD)
        except InputError:
            raise
        except Exception as error:  # each remote file system has exceptions of its own
            remedy = "its permissions" if self.is_local else "the URL and your credentials"
            raise InputError(f"{self.url}: cannot be read ({error}); check {remedy}") from None
        match mark:
            case {"version": int(version)} if version > FORMAT_VERSION:
                raise InputError(
                    f"{self.url}: has format {version}, and this spkdask reads up to "
                    f"{FORMAT_VERSION}; upgrade spkdask"
                )
            case {"version": int(), "id": str(identity)}:
                return identity
        return None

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

    def zarr_store(self, name: str, *, read_only: bool = True) -> Store:
        url = f"{self.url}/{name}"
        if self.is_local:
            return _GuardedStore(LocalStore(url, read_only=read_only))
        return _GuardedStore(FsspecStore.from_url(url, read_only=read_only))

    def find(self, name: str) -> list[str]:
        """Every file at or under `name`, as a name within the run's folder."""
        start = len(self.path("")) + 1
        return [found[start:] for found in self.files.find(self.path(name))]

    def remove(self, name: str) -> None:
        """Remove a file or a tree, if it is there."""
        files = self.files
        with suppress(FileNotFoundError):
            if self.is_local:
                files.rm(self.path(name), recursive=True)
            else:  # a remote `rm` takes * and [ in the folder's name for a pattern
                _for_each(lambda found: files.rm_file(self.path(found)), self.find(name))

    def move(self, source: str, target: str) -> None:
        """Rename a tree. An object store cannot, so there it is copied, and left to be removed."""
        files = self.files
        if self.is_local:
            files.mv(self.path(source), self.path(target))
            return

        def copy(name: str) -> None:
            files.cp_file(self.path(name), self.path(target + name.removeprefix(source)))

        _for_each(copy, self.find(source))

    def read_json(self, name: str) -> Any:
        """A small JSON file, or None if it is absent or is not JSON."""
        try:
            content = self.files.cat_file(self.path(name))
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None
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
            with self.files.open(self.path(name), "r+b") as file:
                file.write(content)
                file.truncate()

    def write_bytes(self, name: str, content: bytes, *, exclusive: bool = False) -> None:
        """Replace a file in one step, or with `exclusive` raise FileExistsError if it is there."""
        files, path = self.files, self.path(name)
        if not self.is_local:
            files.pipe_file(path, content, mode="create" if exclusive else "overwrite")
            return
        files.makedirs(path.rpartition("/")[0], exist_ok=True)
        if exclusive:
            with files.open(path, "xb") as file:
                file.write(content)
            return
        draft = f"{name}.{uuid.uuid4().hex}.partial"
        try:
            files.pipe_file(self.path(draft), content)
            self.move(draft, name)
        except BaseException:
            self.remove(draft)
            raise

    def _require_room(self) -> None:
        if self.files.isfile(self.path("")):
            raise InputError(f"{self.url}: is a file; give --out a folder")
        for name in ("store", RESULTS):
            if any(not found.startswith(f"{FORMAT_RECORD}.") for found in self.find(name)):
                raise InputError(
                    f"{self.url}/{name}: was not written by spkdask and would be overwritten; "
                    "move it, or give --out another folder"
                )

    @cached_property
    def _location(self) -> tuple[Any, str]:
        return file_system(self.url)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)  # each machine makes its own connection


def _for_each(request: Callable[[str], object], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        list(pool.map(request, names))
