"""A folder as the Zarr library sees it."""

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from spkdask.store.files import Folder

METADATA_PREFIXES = ("zarr.json", ".z")

# What Zarr raises for a lost file, a failed checksum, or metadata that makes no sense.
SIGNS_OF_DAMAGE = (FileNotFoundError, ArithmeticError, LookupError, TypeError, ValueError)


class _GuardedStore(WrapperStore[Store]):
    """Zarr reads a lost chunk as zeros. This does not."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await self._store.get(key, prototype, byte_range)
        if value is None and not key.rpartition("/")[2].startswith(METADATA_PREFIXES):
            raise FileNotFoundError(f"the chunk {key} is missing")
        return value


def zarr_store(folder: Folder, name: str, *, read_only: bool = True) -> Store:
    if folder.is_local:
        return _GuardedStore(LocalStore(folder.path(name), read_only=read_only))
    # Through the folder's own file system: one that Zarr made would keep stale listings.
    files = AsyncFileSystemWrapper(folder.files, asynchronous=True)
    return _GuardedStore(FsspecStore(files, read_only=read_only, path=folder.path(name)))
