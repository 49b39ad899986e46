"""Generated speech: a glottal pulse train and noise through formant resonators.

The filter is the cascade of Klatt (1980). A speaker has habits that last. Each session bends them
a little and adds a microphone and a room, which is what keeps verification from being trivial.
"""

import math
from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.jit import kernel

# The first three formants of a male vocal tract, in Hz: ten vowels, then three sonorant consonants.
PHONES = np.array(
    [
        *[(280, 2250, 2950), (400, 1950, 2550), (540, 1800, 2480), (670, 1680, 2420)],
        *[(720, 1120, 2450), (570, 860, 2420), (440, 1040, 2260), (310, 900, 2250)],
        *[(630, 1220, 2400), (490, 1360, 1750), (260, 1100, 2300), (270, 1600, 2600)],
        (360, 1000, 2700),
    ]
)
VOWELS = 10
UPPER_FORMANTS = (3350, 4300, 5300)
BANDWIDTHS = np.array([75, 100, 150, 220, 300, 400])
FRICATIVES = np.array([3500, 2600, 1700])

# Standard deviations of the logarithms of a voice's traits, between speakers and between sessions.
SPEAKER_SPREAD = {"tract": 0.045, "formant": 0.03, "phone": 0.045, "pitch": 0.13, "other": 0.2}
SESSION_SPREAD = {"tract": 0.015, "formant": 0.016, "phone": 0.025, "pitch": 0.06, "other": 0.1}

LOUDNESS_SECONDS = 0.03
STEPS_PER_SECOND = 200
GLIDE = 0.22
"""The share of the way to its target that each control moves in a step."""

# The columns of a plan, whose rows are phones.
VOICING, FRICATION, PITCH, HISS, FORMANTS = range(5)


class Voice(NamedTuple):
    formants: Array
    """Hz, of shape (phones, 6)."""
    bandwidths: Array
    fricatives: Array
    habits: Array
    """How often each vowel is spoken, unnormalised."""
    pitch: float
    open_share: float
    """The part of each pitch period in which the glottis is open."""
    breath: float
    syllable_seconds: float


class Session(NamedTuple):
    voice: Voice
    microphone: Array
    """The taps of a short filter."""
    noise: float
    """The room's level, relative to the speech."""
    peak: float


def draw_voice(rng: np.random.Generator, gender: str) -> Voice:
    formants = np.hstack([PHONES, np.tile(UPPER_FORMANTS, (len(PHONES), 1))])
    scale, pitch, open_share = (1.14, 205, 0.68) if gender == "f" else (1.0, 115, 0.56)
    typical = Voice(
        formants * scale, BANDWIDTHS, FRICATIVES, np.ones(VOWELS), pitch, open_share, 0.03, 0.22
    )
    return _vary(rng, typical, SPEAKER_SPREAD)


def draw_session(rng: np.random.Generator, voice: Voice) -> Session:
    microphone = np.append(1, rng.normal(0, 0.25, 7) * 0.75 ** np.arange(7))
    noise = 10 ** (-rng.uniform(26, 42) / 20)
    return Session(_vary(rng, voice, SESSION_SPREAD), microphone, noise, rng.uniform(0.2, 0.8))


def _vary(rng: np.random.Generator, voice: Voice, spread: dict[str, float]) -> Voice:
    def factor(trait: str, *shape: int) -> Array:
        return rng.lognormal(0, spread[trait], shape)

    tract = factor("tract")
    return Voice(
        formants=voice.formants * tract * factor("formant", 6) * factor("phone", len(PHONES), 6),
        bandwidths=voice.bandwidths * factor("other", 6),
        fricatives=voice.fricatives * tract * factor("phone", len(FRICATIVES)),
        habits=voice.habits * factor("other", VOWELS) ** 2,
        pitch=float(voice.pitch * factor("pitch")),
        open_share=min(0.9, float(voice.open_share * factor("other") ** 0.5)),
        breath=float(voice.breath * factor("other") ** 2),
        syllable_seconds=float(voice.syllable_seconds * factor("other") ** 0.5),
    )


def speak(rng: np.random.Generator, session: Session, seconds: float, sample_rate: int) -> Floats:
    """One recording of random syllables, of shape (seconds × sample_rate,)."""
    voice = session.voice
    ends, plan = _plan_syllables(rng, voice, seconds)
    samples = np.empty(max(1, round(seconds * sample_rate)), np.float32)
    seed = int(rng.integers(1 << 32))
    _articulate(
        samples, ends, plan, voice.bandwidths, voice.open_share, voice.breath, sample_rate, seed
    )
    _record(samples, session.microphone, session.noise, session.peak, seed + 1)
    return samples


def _plan_syllables(rng: np.random.Generator, voice: Voice, seconds: float) -> tuple[Array, Array]:
    """When each phone ends, and its targets. A syllable is an onset, a vowel and maybe a pause."""
    count = math.ceil(1.5 * seconds / voice.syllable_seconds) + 4
    durations = voice.syllable_seconds * rng.lognormal(0, 0.25, (count, 3)) * (0.35, 0.65, 1.4)
    durations[:, 2] *= rng.random(count) < 0.16
    plan = np.zeros((count, 3, FORMANTS + len(BANDWIDTHS)))
    onset, vowel = plan[:, 0], plan[:, 1]
    fricative = rng.random(count) < 0.45
    onset[:, VOICING] = np.where(fricative, 0, 0.35)
    onset[:, FRICATION] = fricative * rng.lognormal(0, 0.4, count)
    vowel[:, VOICING] = rng.lognormal(0, 0.3, count)
    phones = rng.choice(VOWELS, (count, 3), p=voice.habits / voice.habits.sum())
    phones[:, 0] = np.where(fricative, phones[:, 1], rng.integers(VOWELS, len(PHONES), count))
    plan[..., FORMANTS:] = voice.formants[phones] * rng.lognormal(0, 0.035, (count, 3, 6))
    plan[..., HISS] = rng.choice(voice.fricatives, (count, 1))
    plan[..., PITCH] = voice.pitch * rng.lognormal(0, 0.09, (count, 1))
    return np.cumsum(durations), plan.reshape(3 * count, -1)


@kernel
def _next_noise(state: int) -> tuple[int, float]:
    """A linear congruential step and its uniform sample of unit variance."""
    state = (state * 1664525 + 1013904223) & 0xFFFFFFFF
    return state, (state / 2**32 - 0.5) * math.sqrt(12)


@kernel
def _resonator(hertz: float, bandwidth: float, rate: int) -> tuple[float, float, float]:
    """A, B and C of y[n] = A x[n] + B y[n-1] + C y[n-2] (Klatt, equations 1 and 2)."""
    radius = math.exp(-math.pi * bandwidth / rate)
    b, c = 2 * radius * math.cos(2 * math.pi * min(hertz / rate, 0.47)), -radius * radius
    return 1 - b - c, b, c


@kernel
def _articulate(
    out: Floats,
    ends: Array,
    plan: Array,
    bandwidths: Array,
    open_share: float,
    breath: float,
    rate: int,
    state: int,
) -> None:
    resonators = min(len(bandwidths), max(1, rate // 2000))  # a formant for each kHz of bandwidth
    taps, memory = np.zeros((resonators, 3)), np.zeros((resonators, 2))
    controls = plan[0].copy()
    controls[VOICING] = controls[FRICATION] = 0
    step = max(1, rate // STEPS_PER_SECOND)
    phone, phase, jitter, hiss1, hiss2 = 0, 0.0, 1.0, 0.0, 0.0
    power = 1.0  # of the tract's output, which is evened out: formants that meet would boom
    for first in range(0, len(out), step):
        while phone < len(ends) - 1 and ends[phone] * rate <= first:
            phone += 1
        for at in range(len(controls)):
            # The offset keeps a fading control from becoming a denormal, which is slow.
            controls[at] += GLIDE * (plan[phone, at] + 1e-9 - controls[at])
        for at in range(resonators):
            taps[at] = _resonator(controls[FORMANTS + at], bandwidths[at], rate)
        _, hiss_b, hiss_c = _resonator(controls[HISS], 700.0, rate)
        for now in range(first, min(first + step, len(out))):
            state, noise = _next_noise(state)
            phase += jitter * controls[PITCH] / rate
            if phase >= 1:
                phase, jitter = phase - 1, 1 + 0.01 * noise
            opened = phase / open_share  # the flow is t² − t³; the lips radiate its derivative
            pulse = opened * (2 - 3 * opened) if opened < 1 else 0.0
            sound = pulse + breath * noise
            for at in range(resonators):
                sound = (
                    taps[at, 0] * sound + taps[at, 1] * memory[at, 0] + taps[at, 2] * memory[at, 1]
                )
                memory[at, 1], memory[at, 0] = memory[at, 0], sound
            hiss1, hiss2 = controls[FRICATION] * noise + hiss_b * hiss1 + hiss_c * hiss2, hiss1
            power += (sound * sound - power) / (LOUDNESS_SECONDS * rate)
            out[now] = controls[VOICING] * sound / math.sqrt(power) + 0.04 * hiss1


@kernel
def _record(samples: Floats, microphone: Array, noise: float, peak: float, state: int) -> None:
    """Filter in place, add the room's noise, and scale to `peak`."""
    energy = 0.0
    for now in range(len(samples) - 1, -1, -1):
        heard = 0.0
        for lag in range(min(len(microphone), now + 1)):
            heard += microphone[lag] * samples[now - lag]
        samples[now] = heard
        energy += heard * heard
    level = noise * math.sqrt(energy / len(samples))
    hum, loudest = 0.0, 1e-12
    for now in range(len(samples)):
        state, white = _next_noise(state)
        hum = 0.8 * hum + 0.6 * white
        samples[now] += level * hum
        loudest = max(loudest, abs(samples[now]))
    samples *= np.float32(peak / loudest)
