"""What is known of each audio file, kept for as long as its size and time stay the same."""

from collections.abc import Callable

from spkdask.corpus import AudioFile, file_stamps
from spkdask.store.folder import RunFolder

INSPECTIONS = "store/audio.json"

Inspect = Callable[[list[str]], list[AudioFile]]


class RememberedInspections:
    def __init__(self, folder: RunFolder, inspect: Inspect) -> None:
        self._folder, self._inspect = folder, inspect
        self._known: dict[str, list] = folder.read_record(INSPECTIONS) or {}

    def __call__(self, paths: list[str]) -> list[AudioFile]:
        stamps = dict(zip(paths, file_stamps(paths), strict=True))
        unseen = [p for p in paths if not stamps[p] or self._known.get(p, [None])[0] != stamps[p]]
        fresh = dict(zip(unseen, self._inspect(unseen), strict=True)) if unseen else {}
        if sound := {p: [stamps[p], *file] for p, file in fresh.items() if not file.problem}:
            self._known |= sound
            self._folder.write_record(INSPECTIONS, self._known)
        return [fresh.get(path) or AudioFile(*self._known[path][1:]) for path in paths]
