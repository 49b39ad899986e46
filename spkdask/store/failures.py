"""Plain words for the ways in which a disk or an object store refuses."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from spkdask.errors import InputError, RunError
from spkdask.store.files import DISK_FULL


@contextmanager
def explaining_storage() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        number = getattr(error, "errno", None)
        if number in DISK_FULL:
            raise RunError(
                "the disk is full; free some space (`spkdask clean` may help) and run the job "
                "again to resume"
            ) from error
        if number in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            raise InputError(f"{error}; give --out a folder that can be written to") from error
        if isinstance(error, InputError | RunError) or not _is_from_s3(error):
            raise
        from botocore.exceptions import NoCredentialsError, PartialCredentialsError

        if isinstance(error, PermissionError | NoCredentialsError | PartialCredentialsError):
            raise InputError(f"S3: {error}; check your credentials and what they allow") from error
        raise RunError(f"S3: {error}; check the endpoint, and run the job again") from error


def _is_from_s3(error: Exception) -> bool:
    """s3fs turns some of botocore's errors into OSError, and lets the others through."""
    return any(type(each).__module__.startswith("botocore") for each in (error, error.__cause__))
