"""A network's file: where the job says it is, or a copy downloaded once."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from spkdask.corpus.paths import file_system, is_url
from spkdask.errors import InputError
from spkdask.hashing import digest

TIMEOUT_SECONDS = 30


def local_network(location: str) -> str:
    """`location` itself, or for a URL the path of its copy in this machine's cache."""
    if not is_url(location):
        return location
    import pooch

    # A hub shows a file's page under /blob/, and serves the file itself under /resolve/.
    url = location.replace("/blob/", "/resolve/", 1) if "huggingface" in location else location
    folder = Path(os.environ.get("SPKDASK_CACHE") or pooch.os_cache("spkdask")) / "networks"
    if (path := folder / f"{digest(url)}.onnx").exists():
        return str(path)
    over_http = urlsplit(url).scheme in ("http", "https")
    download = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS) if over_http else _copy
    try:
        return pooch.retrieve(url, None, path.name, folder, downloader=download)
    except OSError as error:
        raise InputError(
            f"{location}: cannot be downloaded ({error}); check the address, or fetch the file "
            "yourself and give its path as network"
        ) from None


def _copy(url: str, target: str, pooch: object) -> None:
    files, name = file_system(url)
    files.get_file(name, target)
