"""Tell a report from any other file, without the libraries that write one."""

import os

import fsspec

OUR_MARK = b'<meta name="generator" content="spkdask">'


def is_report(path: str | os.PathLike[str]) -> bool:
    """Whether a path or an fsspec URL is a report that spkdask wrote, and so may be replaced."""
    filesystem, location = fsspec.url_to_fs(os.fspath(path))
    return filesystem.isfile(location) and OUR_MARK in filesystem.head(location, 1000)
