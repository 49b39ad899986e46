"""The folder of a run, on a local disk or behind any fsspec URL.

DIR/results.zarr              the labelled results
DIR/store/format.json         marks the folder as a run's, with its format version
DIR/store/STAGE/RECIPE/BATCH  a Zarr group of features, codes, models or scores
DIR/store/*.json, lease/      small records
"""

import json
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from spkdask.corpus.paths import Location, file_system, is_url, resolve_path
from spkdask.errors import InputError

FORMAT_VERSION = 1
FORMAT_RECORD = "store/format.json"
RESULTS = "results.zarr"


class _GuardedStore(WrapperStore[Store]):
    """Zarr reads a lost chunk as zeros, and empties an array before it writes it. This does not.

    A task that runs twice then writes the same bytes over themselves, unseen by any reader.
    """

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self._store.get(key, prototype, byte_range)
        if value is None and key.rpartition("/")[2].startswith("c."):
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
        if folder.identity() is None:
            raise InputError(f"{folder.url}: holds no run; name the folder that was given to --out")
        return folder

    @classmethod
    def create(cls, location: Location) -> Self:
        """The run at `location`, made if there is none. Other files there are left alone."""
        folder = cls.at(location)
        if folder.identity() is not None:
            return folder
        if folder.files.isfile(folder.path("")):
            raise InputError(f"{folder.url}: is a file; give --out a folder")
        for name in ("store", RESULTS):
            if any(not found.endswith(".partial") for found in folder.find(name)):
                raise InputError(
                    f"{folder.url}/{name}: was not written by spkdask and would be overwritten; "
                    "move it, or give --out another folder"
                )
        folder.write_record(FORMAT_RECORD, {"version": FORMAT_VERSION, "id": uuid.uuid4().hex})
        return folder

    def identity(self) -> str | None:
        """A random name that tells this run's folder from any other at the same path."""
        record = self.read_record(FORMAT_RECORD)
        if record and record["version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.url}: has format {record['version']}, and this spkdask reads up to "
                f"{FORMAT_VERSION}; upgrade spkdask"
            )
        return record["id"] if record else None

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
        with suppress(FileNotFoundError):
            self.files.rm(self.path(name), recursive=True)

    def read_record(self, name: str) -> Any:
        """A small JSON file, or None if it is absent or unreadable."""
        try:
            return json.loads(self.files.cat_file(self.path(name)))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def write_record(self, name: str, value: object) -> None:
        self.write_bytes(name, json.dumps(value).encode())

    def write_bytes(self, name: str, content: bytes, *, exclusive: bool = False) -> None:
        """Replace a file in one step, or with `exclusive` raise FileExistsError if it is there."""
        files, path = self.files, self.path(name)
        if self.is_local:
            files.makedirs(path.rpartition("/")[0], exist_ok=True)
        if exclusive:
            with files.open(path, "xb") as file:
                file.write(content)
        elif self.is_local:
            draft = f"{path}.{uuid.uuid4().hex}.partial"
            files.pipe_file(draft, content)
            files.mv(draft, path)
        else:
            files.pipe_file(path, content)

    @cached_property
    def _location(self) -> tuple[Any, str]:
        return file_system(self.url)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)  # each machine makes its own connection
