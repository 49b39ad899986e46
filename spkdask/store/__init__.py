"""A run's folder. Nothing outside this package knows its layout."""

from spkdask.store.batches import DamagedBatchError, Ref
from spkdask.store.folder import RunFolder

__all__ = ["DamagedBatchError", "Ref", "RunFolder"]
