"""A run's folder and its store. Each is marked as spkdask's, so nothing else is overwritten."""

import json
import time
import uuid
from typing import Self

import fsspec

from spkdask.corpus.paths import Location
from spkdask.errors import InputError
from spkdask.store.files import Folder

FORMAT_VERSION = 2
MARK = "format.json"
STATUS_RECORD = "store/status.json"
RESULTS = "results.zarr"


class Store(Folder):
    """Holds batches. Any number of runs may share one."""

    @classmethod
    def create(cls, location: Location) -> Self:
        store = cls.at(location)
        store.require_usable()
        if not store.identity() and store._holds_other_files() and not store.identity():
            raise InputError(
                f"{store.url}: was not written by spkdask and would be overwritten; "
                "move it, or name another folder"
            )
        try:
            store._mark()
        except FileNotFoundError as error:
            raise InputError(f"{store.url}: cannot be made ({error}); check its name") from None
        return store

    def identity(self) -> str | None:
        """A random name that tells this store from any other at the same path."""
        try:
            mark = self.read_json(MARK)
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

    def _holds_other_files(self) -> bool:
        """A store that has lost only its mark is known by its other records."""
        names = [name for name in self.find("") if not name.startswith(MARK)]
        records = (name for name in names if name == "status.json" or name.startswith("runs/"))
        return bool(names) and not any(self.read_record(name) for name in records)

    def _mark(self) -> None:
        identity = self.identity()
        mark = {"version": FORMAT_VERSION, "id": identity or uuid.uuid4().hex}
        try:
            if self.read_json(MARK) != mark:
                self.write_bytes(MARK, json.dumps(mark).encode(), exclusive=not identity)
        except FileExistsError:
            time.sleep(0.1)  # for a run that started at the same moment to finish writing it
            if not self.identity():
                self.write_bytes(MARK, json.dumps(mark).encode())

    def require_usable(self) -> None:
        """Results are replaced by copying, and a lease is taken by creating a file that is new."""
        protocol = fsspec.utils.get_protocol(self.url)
        if protocol in ("sftp", "ssh", "ftp", "smb", "http", "https", "webhdfs", "zip", "tar"):
            raise InputError(
                f"{self.url}: {protocol} cannot copy files and create them atomically; "
                "use a shared folder, or an object store such as S3"
            )


class RunFolder(Folder):
    """Holds the results, and under `store/` the run's records and by default its batches."""

    @property
    def own_store(self) -> Store:
        return Store(f"{self.url}/store")

    @classmethod
    def existing(cls, location: Location) -> Self:
        folder = cls.at(location)
        if not folder._holds_a_run():
            raise InputError(f"{folder.url}: holds no run; name the folder that was given to --out")
        return folder

    @classmethod
    def create(cls, location: Location) -> Self:
        """The run at `location`, made if there is none. Other files there are left alone."""
        folder = cls.at(location)
        folder.own_store.require_usable()
        if not folder._holds_a_run():
            if folder.files.isfile(folder.path("")):
                raise InputError(f"{folder.url}: is a file; give --out a folder")
            if folder.find(RESULTS):
                raise InputError(
                    f"{folder.url}/{RESULTS}: was not written by spkdask and would be "
                    "overwritten; move it, or give --out another folder"
                )
        Store.create(folder.own_store.url)
        return folder

    def _holds_a_run(self) -> bool:
        return bool(self.own_store.identity() or self.read_record(STATUS_RECORD))
