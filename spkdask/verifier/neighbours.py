"""How far a claim's score stands above those of other voices from the user's own channels.

Two people on one line, or in one room, depart from the background in the same way, and so score
like one person. The local voices that a speaker's model scores highest share that departure. Their
models' scores for a test therefore predict what an impostor's would be.

Each local voice is a model and a probe, which is one of its recordings. `table[i, j]` is the score
of voice i's model for voice j's probe, and `claimed[j]` is that of the claimed speaker's model.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from spkdask.arrays import Array

FEWEST_VOICES = 4
MOST_VOICES = 48
NEAREST = 3
OTHER_GENDER_WEIGHT = 0.2  # impostors of the speaker's own gender are the ones that get in
RUN_WEIGHT = 20  # the run's spread counts as this many voices
OFFSET_ERROR = 0.4  # of the correction for a model that is longer or shorter than the others

# In the run's spreads of impostor scores.
SAME_CHANNEL = 3.0  # under the nearest voices
NEAREST_ALLOWANCE = 0.5  # the nearest voices also resemble the speaker, and so a true caller
OTHER_GENDER_MARGIN = 1.5  # where the nearest voices are all of the other gender, which scores low
OWN_VOICE = 2.0
OWN_VOICE_IF_NAMED = 5.0

GENDER_GAP = 1.0  # a channel may lift voices of one gender this much more than those of two

# Between natural logarithms of pitch, which a line or a room does not move.
ONE_PERSON = 0.2
ONE_GENDER = 0.35

MOST_ALIASES = 2
COPY_SHARE = 0.95  # of a probe's score with its own model


class LocalVoices(NamedTuple):
    table: Array
    cohorts: Array
    pitches: Array
    """Logarithms; NaN where unknown."""
    named: Array
    """Whether each was enrolled, and so said to be a person of their own."""
    level: float
    """The median of the run's impostor scores."""
    spread: float

    def copies(self, scores: Array, pitch: Array | float) -> Array:
        """Whether models with these scores (..., probes) hold the very speech of each probe."""
        alike = scores - self.level >= COPY_SHARE * (self.table.diagonal() - self.level)
        return alike & ~(np.abs(self.pitches - pitch) > ONE_PERSON)

    def distinct(self) -> Array:
        """Whether each voice is no copy of an earlier one."""
        copies = self.copies(self.table, self.pitches[:, None])
        return np.triu(copies | copies.T, 1).sum(axis=0) == 0


@dataclass(frozen=True)
class Neighbours:
    """The local voices that judge the claims to be one speaker."""

    voices: Array
    """Indexes into the local voices, nearest first."""
    weights: Array
    same_gender: Array
    usual: Array
    """Each one's mean score for the others' probes."""
    offset: float
    """How much higher than theirs the speaker's model scores other people."""
    offset_error: float

    @classmethod
    def among(cls, voices: Array, claimed: Array, same_gender: Array, local: LocalVoices) -> Self:
        voices = voices[np.argsort(-claimed[voices], kind="stable")]
        lowest = claimed[voices[NEAREST - 1]] - SAME_CHANNEL * local.spread
        voices = voices[claimed[voices] >= lowest]
        if len(voices) > MOST_VOICES:
            spaced = np.linspace(NEAREST, len(voices) - 1, MOST_VOICES - NEAREST).round()
            voices = voices[np.r_[:NEAREST, spaced.astype(int)]]
        same_gender = same_gender[voices]
        weights = np.where(same_gender, 1, OTHER_GENDER_WEIGHT)
        weights /= weights.sum()
        table = local.table[np.ix_(voices, voices)]
        others = table @ weights - table.diagonal() * weights
        offset = weights @ claimed[voices] - weights @ others / (1 - weights @ weights)
        chance = local.spread * np.sqrt(weights @ weights)
        if offset < 0:  # the other gender's probes score low with any model of this one
            offset = min(offset + chance, 0) * (weights @ same_gender)
            error = OFFSET_ERROR * offset
        else:
            # Among enrolled voices, an offset within chance is none. Among `adapt`'s, whose
            # models are of one recording, one is expected, and chance may hide as much again.
            enrolled = weights @ local.named[voices]
            offset += (1 - 2 * enrolled) * min(offset, chance)
            error = OFFSET_ERROR * offset * enrolled
        return cls(voices, weights, same_gender, others / (1 - weights), offset, error)

    def deviations(self, scores: Array | float, theirs: Array, spread: float) -> Array:
        """By how many predicted spreads `scores` (...) exceed an impostor's predicted score.

        `theirs` (..., voices) holds the neighbours' scores for the same tests.
        """
        weights = self.weights
        nearest = np.median(theirs[..., :NEAREST], axis=-1) - NEAREST_ALLOWANCE * spread
        # A few voices on one line show in the nearest, where they would be lost in the mean.
        level = np.maximum(theirs @ weights + max(self.offset, 0), nearest) + min(self.offset, 0)
        level += OTHER_GENDER_MARGIN * spread * np.mean(~self.same_gender[:NEAREST]) ** 3
        residuals = theirs - self.usual
        count = freedom = 1 / (weights @ weights)
        for gender in (self.same_gender, ~self.same_gender):
            if share := weights @ gender:
                residuals = residuals - gender * (residuals @ (weights * gender) / share)[..., None]
                freedom -= count * (weights * gender) @ weights / share
        variance = (count * residuals**2 @ weights + RUN_WEIGHT * spread**2) / (
            freedom + RUN_WEIGHT
        )
        return (scores - level) / np.sqrt(variance * (1 + 1 / count) + self.offset_error**2)


def other_people(
    voices: Array, claimed: Array, same_gender: Array, pitch: float, local: LocalVoices
) -> Array:
    """`voices`, without those that are the claimed speaker.

    By their scores alone, a speaker's own recordings look like other callers on a rare line. So a
    voice is doubted only if it has the speaker's pitch, and enrolled ones only a few at a time. It
    is the speaker if the undoubted voices would take its probe for them.
    """
    voices = voices[~local.copies(claimed, pitch)[voices]]
    voices = voices[np.argsort(-claimed[voices], kind="stable")]
    named = local.named[voices]
    doubted = ~(np.abs(local.pitches[voices] - pitch) > ONE_PERSON)
    doubted &= ~named | (np.cumsum(named) <= MOST_ALIASES)
    doubted &= np.cumsum(doubted) <= len(voices) - FEWEST_VOICES
    # Each voice that is cleared joins the judges, so only those beyond a gap are left.
    while doubted.any():
        judges = Neighbours.among(voices[~doubted], claimed, same_gender, local)
        probes = voices[doubted]
        theirs = local.table[np.ix_(judges.voices, probes)].T
        needed = np.where(local.named[probes], OWN_VOICE_IF_NAMED, OWN_VOICE)
        own = judges.deviations(claimed[probes], theirs, local.spread) > needed
        gap = GENDER_GAP * (1 - judges.same_gender[:NEAREST].mean())
        own &= claimed[probes] - local.level > (1 + gap) * (claimed[judges.voices[0]] - local.level)
        if own.all():
            break
        doubted[doubted] = own
    return voices[~doubted]


def find_neighbours(
    voices: Array, claimed: Array, cohort: str, pitch: float, local: LocalVoices
) -> Neighbours | int:
    """A speaker's neighbours among `voices`, or how many more voices it takes to have some."""
    same_gender = (local.cohorts == cohort) & ~(np.abs(local.pitches - pitch) > ONE_GENDER)
    others = other_people(voices, claimed, same_gender, pitch, local)
    if len(others) < FEWEST_VOICES:
        return FEWEST_VOICES - len(others)
    return Neighbours.among(others, claimed, same_gender, local)
