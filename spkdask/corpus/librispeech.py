"""LibriSpeech (Panayotov, Chen, Povey and Khudanpur, ICASSP 2015), downloaded or already there."""

import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spkdask.corpus.lists import open_list
from spkdask.corpus.paths import Location
from spkdask.corpus.protocol import Protocol
from spkdask.corpus.rows import MAX_UTTERANCES
from spkdask.corpus.scanning import Scan, scan
from spkdask.errors import InputError, RunError

URL = "https://www.openslr.org/resources/12"
CHECKSUMS = {
    "dev-clean": "md5:42e2234ba48799c1f50f24a7926300a1",
    "dev-other": "md5:c8d0bcc9cca99d4f8b62fcc847357931",
    "test-clean": "md5:32fa31d27d2e1cad72775fee3f4849a9",
    "test-other": "md5:fb5a50374b501bb3bac4815ee91d3135",
    "train-clean-100": "md5:2a93770f6d5c6c964bc36631d331a522",
}
DEFAULT_SUBSETS = ("dev-clean", "dev-other", "test-clean", "test-other")
SPEAKERS = "SPEAKERS.TXT"


def prepare_librispeech(
    folder: Location,
    *,
    subsets: Sequence[str] = (),
    source: Location | None = None,
    url: str = URL,
    protocol: Protocol | None = None,
    progress: Any = False,
) -> Scan:
    """Write a protocol with genders into `folder`, downloading to `folder`/LibriSpeech if need be.

    `source` is an existing copy, which is only read; `subsets` then defaults to all that it has.
    `progress` is a progress bar, as `pooch.HTTPDownloader` takes one.
    """
    folder = Path(folder).absolute()
    root = Path(source or folder).absolute()
    if not (root / SPEAKERS).exists():
        root /= "LibriSpeech"
    subsets = list(dict.fromkeys(subsets))
    if source is None:
        subsets = subsets or list(DEFAULT_SUBSETS)
        absent = [name for name in subsets if not (root / name).is_dir()]
        if unknown := [name for name in absent if name not in CHECKSUMS]:
            raise InputError(f"cannot download {unknown[0]!r}; choose from {', '.join(CHECKSUMS)}")
        for name in absent:
            _unpack(_download(name, url, folder, progress), name, root)
    if not (root / SPEAKERS).exists():
        raise InputError(f"{source or root}: has no {SPEAKERS}; name a copy of LibriSpeech")
    subsets = subsets or sorted(path.name for path in root.glob("*-*") if path.is_dir())
    trees = [root / name for name in subsets] or [root]
    return scan(trees, folder, protocol=protocol, genders=_read_speakers(root / SPEAKERS))


def _download(subset: str, url: str, folder: Path, progress: Any) -> Path:
    import pooch

    name = f"{subset}.tar.gz"
    address = f"{url.rstrip('/')}/{name}"
    downloader = pooch.HTTPDownloader(progressbar=progress, chunk_size=1 << 20)
    try:
        return Path(pooch.retrieve(address, CHECKSUMS[subset], name, folder, downloader=downloader))
    except (OSError, ValueError) as error:
        raise RunError(
            f"{address}: the download failed; run again, try a mirror, or put the archive in "
            f"{folder} yourself ({error})"
        ) from None


def _unpack(archive: Path, subset: str, root: Path) -> None:
    """Only plain files of the subset are taken, and its folder appears only when it is whole."""
    root.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=root) as scratch:
        with tarfile.open(archive, "r|gz") as members:
            for member in members:
                top, *parts = member.name.removeprefix("./").split("/")
                if ".." in parts or top != "LibriSpeech" or not (member.isfile() or member.isdir()):
                    raise InputError(
                        f"{archive}: holds {member.name!r}, which LibriSpeech does not"
                    )
                if content := members.extractfile(member):
                    path = Path(scratch, *parts)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
        for name in (SPEAKERS, "LICENSE.TXT", subset):
            if Path(scratch, name).exists() and not (root / name).exists():
                Path(scratch, name).rename(root / name)


def _read_speakers(path: Path) -> dict[str, str]:
    """After its `;` comments, the file has lines of `ID | SEX | SUBSET | MINUTES | NAME`."""
    with open_list(str(path), max_lines=MAX_UTTERANCES) as text:
        rows = [line.split("|") for line in text if "|" in line and not line.startswith(";")]
    return {cells[0].strip(): cells[1].strip().lower() for cells in rows}
