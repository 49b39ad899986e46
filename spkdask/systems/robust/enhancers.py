"""Two small networks that estimate clean band powers, learned from the training copies.

The denoiser only takes noise away, and so leaves a voice's long-term spectrum as it was. The
restorer sees further in time: it also takes away reverberation, and fills bands that a line cut.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spkdask.arrays import Arrays, Floats
from spkdask.systems.robust import network
from spkdask.systems.robust.spectra import (
    BANDS,
    FRAMES_PER_SECOND,
    ROOT,
    is_live,
    loudness,
    sigmoid,
)

STRETCH_FRAMES = 20 * FRAMES_PER_SECOND  # the noise is measured afresh at least this often
LOG_FLOOR = np.float32(1e-4)  # of the mean power
LEAST_GAIN = 1e-3
MOST_FILL = 2  # times the frame's mean loudness

WIDTH = 128
BATCH_FRAMES = 512
FEWEST_STEPS, MOST_STEPS = 200, 6000
LEARNING_RATE = 2e-3


@dataclass(frozen=True)
class Enhancer:
    """Its layers are in the state, under names that begin with its own."""

    name: str
    contexts: tuple[network.Context, ...]
    """For each layer, the frames of the layer below that it sees."""
    fills: bool
    """Whether a band can gain loudness that it did not have."""
    passes: float
    run_frames: int
    """It learns from runs of this many frames, which its upper layers' contexts must fit in."""

    def is_in(self, state: Arrays) -> bool:
        return self._keys[0] in state

    def __call__(self, powers: Floats, state: Arrays) -> Floats:
        """An estimate of the speech's own band powers (frames, BANDS), on the scale of `powers`."""
        first, *others = (state[key] for key in self._keys)
        for_rise, for_setting, bias = np.split(first, [len(self.contexts[0]) * BANDS, -1])
        cleaned = np.empty_like(powers)
        for stretch in _stretches(len(powers)):
            heard = powers[stretch]
            rise, setting = _measure(heard)
            # The setting is the same for every frame, so its product is made once, as a bias.
            layers = [np.vstack([for_rise, setting @ for_setting + bias]), *others]
            inputs = network.in_context(rise, self.contexts[0])
            shares = sigmoid(network.activations(inputs, layers, self.contexts[1:])[-1])
            if self.fills:
                parts = shares * self._sources(loudness(heard / _level(heard)))
                cleaned[stretch] = heard.mean() * (parts[:, :BANDS] + parts[:, BANDS:]) ** ROOT
            else:
                cleaned[stretch] = heard * np.maximum(shares, LEAST_GAIN) ** ROOT
        return cleaned

    def learn(
        self, pairs: Sequence[tuple[Floats, Floats, Floats]], rng: np.random.Generator
    ) -> Arrays:
        """From (heard, clean, gains) band powers: the loudness of clean × gains is the target."""
        pieces = [
            (noisy[stretch], clean[stretch], gains)
            for noisy, clean, gains in pairs
            for stretch in _stretches(len(noisy))
        ]
        owners = np.repeat(np.arange(len(pieces)), [len(noisy) for noisy, *_ in pieces])
        rise = np.empty((len(owners), BANDS), np.float32)
        heard, wanted = np.empty((2, len(owners), BANDS), np.float16)
        settings = np.empty((len(pieces), 2 * BANDS), np.float32)
        first = 0
        for index, (noisy, clean, gains) in enumerate(pieces):
            rows, level = slice(first, first := first + len(noisy)), _level(noisy)
            rise[rows], settings[index] = _measure(noisy)
            heard[rows], wanted[rows] = loudness(noisy / level), loudness(clean * (gains / level))

        layers = self._first_layers(rng)
        adam = network.Adam(layers)
        steps = int(np.clip(self.passes * len(owners) // BATCH_FRAMES, FEWEST_STEPS, MOST_STEPS))
        for step in range(steps):
            starts = rng.integers(len(owners), size=(round(BATCH_FRAMES / self.run_frames), 1))
            frames = (starts + np.arange(self.run_frames)).ravel() % len(owners)
            seen = network.in_context(rise, self.contexts[0], frames)
            inputs = np.hstack([seen, settings[owners[frames]]])
            values = network.activations(inputs, layers, self.contexts[1:])
            shares = sigmoid(values[-1])
            parts = shares * self._sources(heard[frames].astype(np.float32))
            by_source = parts.reshape(len(frames), -1, BANDS)
            errors = by_source.sum(axis=1) - wanted[frames]
            slopes = (errors[:, None] * by_source).reshape(parts.shape) * (1 - shares)
            rate = LEARNING_RATE * min(1, 2 * (1 - step / steps))
            adam.step(network.gradients(values, layers, slopes, self.contexts[1:]), rate)
        return dict(zip(self._keys, layers, strict=True))

    @property
    def _keys(self) -> list[str]:
        return [f"{self.name}_{depth}" for depth in range(len(self.contexts))]

    def _sources(self, heard: Floats) -> Floats:
        """What the outputs are shares of: each band's loudness, and then the frame's."""
        if not self.fills:
            return heard
        whole = MOST_FILL * heard.mean(axis=1, keepdims=True)
        return np.hstack([heard, np.broadcast_to(whole, heard.shape)])

    def _first_layers(self, rng: np.random.Generator) -> list[Floats]:
        lowest, *upper = map(len, self.contexts)
        inputs = [(lowest + 2) * BANDS, *(frames * WIDTH for frames in upper)]
        outputs = [*[WIDTH] * len(upper), (1 + self.fills) * BANDS]
        layers = [network.random_layer(*shape, rng) for shape in zip(inputs, outputs, strict=True)]
        if self.fills:  # start by filling next to nothing
            layers[-1] *= 0.3
            layers[-1][-1, BANDS:] = -3
        return layers


DENOISER = Enhancer(
    "denoiser", ((-4, -1, 0, 1, 4), (0,), (0,)), fills=False, passes=6, run_frames=1
)
RESTORER = Enhancer(
    "restorer", ((-1, 0, 1), (-2, 0, 2), (-6, 0, 4), (0,)), fills=True, passes=3, run_frames=48
)


def channel_gains(heard: Floats, clean: Floats, recipe: str) -> Floats:
    """What the restorer should keep of a copy's channel, as a gain for each band.

    A room's colour cannot be told from the voice's, so it stays. Of a line only the level does.
    """
    if recipe in ("", "noise"):
        return np.ones(BANDS, np.float32)
    gains = heard.mean(axis=0) / (clean.mean(axis=0) + np.float32(1e-8) * _level(clean))
    return gains if recipe == "room" else np.full(BANDS, np.median(gains), np.float32)


def _stretches(frames: int) -> Iterator[slice]:
    count = -(-frames // STRETCH_FRAMES)
    return (slice(frames * at // count, frames * (at + 1) // count) for at in range(count))


def _level(powers: Floats) -> np.float32:
    return powers.mean() or np.float32(1)


def _measure(powers: Floats) -> tuple[Floats, Floats]:
    """Each frame's log rise over the noise, and the setting: each band's noise and headroom.

    A band's noise is its 20th percentile. The constants bring each input to about unit range.
    """
    logs = np.log(powers / _level(powers) + LOG_FLOOR)
    ranked = np.sort(logs[is_live(powers)], axis=0)
    noise, loud = ranked[len(ranked) // 5], ranked[len(ranked) * 4 // 5]
    return 0.5 * (logs - noise), np.concatenate([0.3 * noise + 1, loud - noise - 1.5])
