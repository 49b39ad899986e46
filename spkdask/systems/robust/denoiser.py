"""A gain for each band of each frame, learned from background speech and its noisy copies."""

from collections.abc import Iterator, Sequence

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.systems.robust import network
from spkdask.systems.robust.spectra import (
    BANDS,
    FRAMES_PER_SECOND,
    ROOT,
    is_live,
    loudness,
    sigmoid,
)

CONTEXT = np.array([-4, -1, 0, 1, 4])
HIDDEN = (128, 128)
STRETCH_FRAMES = 20 * FRAMES_PER_SECOND  # the noise is measured afresh at least this often
LOG_FLOOR = np.float32(1e-4)  # of the mean power

BATCH_FRAMES = 512
FEWEST_STEPS, MOST_STEPS = 200, 6000
PASSES = 6
LEARNING_RATE = 2e-3


def denoise(powers: Floats, layers: network.Layers) -> Floats:
    """An estimate of the speech's own band powers (frames, BANDS), on the scale of `powers`."""
    cleaned = np.empty_like(powers)
    for stretch in _stretches(len(powers)):
        rise, setting = _measure(powers[stretch])
        inputs = _in_context(rise, np.arange(len(rise)))
        # The setting is the same for every frame, so its product is made once, as a bias.
        for_rise, for_setting, bias = np.split(layers[0], [inputs.shape[1], -1])
        first = np.vstack([for_rise, setting @ for_setting + bias])
        gains = sigmoid(network.activations(inputs, [first, *layers[1:]])[-1])
        cleaned[stretch] = powers[stretch] * np.maximum(gains, 1e-3) ** ROOT
    return cleaned


def learn_denoiser(
    pairs: Sequence[tuple[Floats, Floats]], rng: np.random.Generator
) -> list[Floats]:
    """Layers whose gains bring the loudness of each (noisy, clean) pair's first to its second's."""
    pieces = [
        (noisy[stretch], clean[stretch])
        for noisy, clean in pairs
        for stretch in _stretches(len(noisy))
    ]
    owners = np.repeat(np.arange(len(pieces)), [len(noisy) for noisy, _ in pieces])
    rise, heard, wanted = np.empty((3, len(owners), BANDS), np.float32)
    settings = np.empty((len(pieces), 2 * BANDS), np.float32)
    first = 0
    for index, (noisy, clean) in enumerate(pieces):
        rows, level = slice(first, first := first + len(noisy)), _level(noisy)
        rise[rows], settings[index] = _measure(noisy)
        heard[rows], wanted[rows] = loudness(noisy / level), loudness(clean / level)

    layers = network.random_layers([(len(CONTEXT) + 2) * BANDS, *HIDDEN, BANDS], rng)
    adam = network.Adam(layers)
    steps = int(np.clip(PASSES * len(owners) // BATCH_FRAMES, FEWEST_STEPS, MOST_STEPS))
    for step in range(steps):
        frames = rng.integers(len(owners), size=BATCH_FRAMES)
        inputs = np.hstack([_in_context(rise, frames), settings[owners[frames]]])
        values = network.activations(inputs, layers)
        gains = sigmoid(values[-1])
        estimate = gains * heard[frames]
        slopes = (estimate - wanted[frames]) * estimate * (1 - gains)  # of half the squared error
        rate = LEARNING_RATE * min(1, 2 * (1 - step / steps))
        adam.step(network.gradients(values, layers, slopes), rate)
    return layers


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


def _in_context(rise: Floats, frames: Array) -> Floats:
    return rise.take(frames[:, None] + CONTEXT, axis=0, mode="clip").reshape(len(frames), -1)
