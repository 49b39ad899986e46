"""Speech through a real encoder and its decoder, both libsndfile's."""

import io
from typing import Any, Literal

import numpy as np
import soundfile
import soxr

from spkdask.arrays import Floats
from spkdask.effects.base import Effect
from spkdask.effects.registry import built_in
from spkdask.errors import InputError
from spkdask.frontend.level import speech_level

CodecName = Literal["ulaw", "alaw", "gsm", "g726", "opus", "mp3"]

LINE_LEVEL = 10 ** (-26 / 20)  # of full scale: where speech codecs are designed to work
HIGHEST_PEAK = 0.5  # a decoder's output overshoots its input
MP3_DELAY = 1105  # samples; a low bit rate leaves no room for the header that would state it

RATES = {
    "opus": (8000, 12000, 16000, 24000, 48000),
    "mp3": (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000),
}
TELEPHONE_FORMATS = {
    "ulaw": {64: ("RAW", "ULAW")},
    "alaw": {64: ("RAW", "ALAW")},
    "gsm": {13: ("RAW", "GSM610")},
    "g726": {24: ("AU", "G723_24"), 32: ("AU", "G721_32"), 40: ("AU", "G723_40")},
}
USUAL_KBPS = {"ulaw": 64, "alaw": 64, "gsm": 13, "g726": 32, "opus": 12, "mp3": 32}


@built_in
class Codec(Effect):
    name: CodecName
    kbps: int | None = None

    @property
    def uses_id(self) -> bool:
        return False

    def apply(self, samples: Floats, sample_rate: int, rng: np.random.Generator) -> Floats:
        rate = self.rate(sample_rate)
        sent = _resampled(samples, sample_rate, rate)
        if not (level := speech_level(sent, sample_rate=rate)):
            return samples
        gain = np.float32(min(LINE_LEVEL / level, HIGHEST_PEAK / np.abs(sent).max()))
        received = _resampled(self._coded(gain * sent, rate) / gain, rate, sample_rate)
        return np.pad(received, (0, max(0, len(samples) - len(received))))[: len(samples)]

    def rate(self, sample_rate: int) -> int:
        """The rate that the codec runs at: the lowest that it has from `sample_rate` up."""
        rates = RATES.get(self.name, (8000,))
        return next((rate for rate in rates if rate >= sample_rate), rates[-1])

    def check(self, sample_rate: int) -> None:
        choices = self._bit_rates(rate := self.rate(sample_rate))
        if self.kbps is not None and self.kbps not in choices:
            listed = "6 to 256" if self.name == "opus" else ", ".join(map(str, choices))
            raise InputError(f"{self.name} has no {self.kbps} kbit/s at {rate} Hz; use {listed}")

    def _bit_rates(self, rate: int) -> list[int]:
        if self.name == "opus":
            return list(range(6, 257))
        if self.name != "mp3":
            return list(TELEPHONE_FORMATS[self.name])
        if rate >= 32000:
            return [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320]
        return [*range(8, 65, 8), *(range(80, 161, 16) if rate >= 16000 else ())]

    def _coded(self, samples: Floats, rate: int) -> Floats:
        self.check(rate)
        kbps = self.kbps or USUAL_KBPS[self.name]
        options: dict[str, Any] = {}
        if self.name in TELEPHONE_FORMATS:
            container, subtype = TELEPHONE_FORMATS[self.name][kbps]
        else:
            container, subtype = (
                ("OGG", "OPUS") if self.name == "opus" else ("MP3", "MPEG_LAYER_III")
            )
            # libsndfile spreads a codec's bit rates evenly over levels from 0 to just under 1.
            lowest, *_, highest = self._bit_rates(rate)
            options["compression_level"] = min((highest - kbps) / (highest - lowest), 0.9999)
            options["bitrate_mode"] = "CONSTANT" if self.name == "mp3" else None
        file = io.BytesIO()
        soundfile.write(file, samples, rate, subtype, format=container, **options)
        file.seek(0)
        headerless = {"samplerate": rate, "channels": 1, "format": "RAW", "subtype": subtype}
        layout = headerless if container == "RAW" else {}
        decoded, _ = soundfile.read(file, len(samples) + MP3_DELAY, dtype="float32", **layout)
        delay = MP3_DELAY if self.name == "mp3" and len(decoded) > len(samples) else 0
        return decoded[delay : delay + len(samples)]


def _resampled(samples: Floats, rate: int, target: int) -> Floats:
    return samples if rate == target else soxr.resample(samples, rate, target)
