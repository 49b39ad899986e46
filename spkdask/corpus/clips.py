"""A stretch of audio that a task can read."""

from typing import NamedTuple

from spkdask.arrays import Floats
from spkdask.corpus.audio import read_audio
from spkdask.hashing import digest


class Clip(NamedTuple):
    """A stretch of one channel of a file. Its `key` changes only when its samples do."""

    id: str
    speaker: str
    path: str
    start: float | None
    end: float | None
    channel: int
    seconds: float
    key: str

    def read(self, sample_rate: int, upsample: bool = False) -> Floats:
        return read_audio(
            self.path,
            sample_rate=sample_rate,
            start=self.start,
            end=self.end,
            channel=self.channel,
            upsample=upsample,
        )

    def shortened(self, seconds: float) -> "Clip":
        if self.seconds <= seconds:
            return self
        end = (self.start or 0) + seconds
        return self._replace(end=end, seconds=seconds, key=digest(self.key, seconds))
