"""The local voices as they stand after one change to a model, and claims set among them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from spkdask.arrays import Array, Arrays
from spkdask.systems import Model
from spkdask.systems.trained import Trained
from spkdask.verifier.decision import Thresholds
from spkdask.verifier.neighbours import LocalVoices, Neighbours, find_neighbours
from spkdask.verifier.speakers import UNNAMED, Speakers, Voice

SAMPLED_SPEAKERS = 100
VOICES_AT_ONCE = 500
CLAIMS_KEPT = 500

Item = TypeVar("Item")


class Claim(NamedTuple):
    voice: Voice
    neighbours: Neighbours | int
    """Or the number of local voices that are lacking."""
    others: Sequence[Voice]
    """The neighbours' models."""


def lots(items: Sequence[Item], size: int = VOICES_AT_ONCE) -> Iterator[Sequence[Item]]:
    return (items[first : first + size] for first in range(0, len(items), size))


def score_voices(trained: Trained, pieces: Sequence[Arrays], voices: Sequence[Voice]) -> Array:
    """Each voice's score for a recording in one or more pieces."""
    scores = np.empty(len(voices))
    for cohort in {voice.cohort for voice in voices}:
        chosen = [at for at, voice in enumerate(voices) if voice.cohort == cohort]
        # No background speaker is without a name, so none is left out of a cohort for these.
        models = [Model("", voices[at].arrays) for at in chosen]
        rows = [trained.scorers[cohort].score(piece, models) for piece in pieces]
        scores[chosen] = np.mean(rows, axis=0)
    return scores


class Population:
    """A sample of the enrolled speakers, and every recording given to `adapt`.

    Its methods take a transaction on the edition of the speakers that it was made from.
    """

    def __init__(self, speakers: Speakers, trained: Trained, thresholds: Thresholds) -> None:
        self.edition, self._trained = speakers.edition, trained
        self._names = speakers.sample(SAMPLED_SPEAKERS) + speakers.unnamed()
        self._digests = [speakers.probe_digest(name) for name in self._names]
        self._probes = np.array([int(digest[:8], 16) for digest in self._digests], np.uint32)
        self._voices: dict[str, Voice] = {}
        self._claims: dict[str, Claim] = {}
        self._local = LocalVoices(
            self._probe_scores(speakers, self._names),
            np.array([speakers.cohort(name) for name in self._names], str),
            np.array([speakers.pitch(name) for name in self._names]),
            np.array([not name.startswith(UNNAMED) for name in self._names], bool),
            *thresholds.impostors,
        )
        self._distinct = np.flatnonzero(self._local.distinct())

    def __len__(self) -> int:
        return len(self._distinct)

    def claim(self, speakers: Speakers, name: str) -> Claim:
        if (claim := self._claims.get(name)) is None:
            voice = self._voices.get(name) or speakers.voice(name)
            at = self._names.index(name) if name in self._names else -1
            claimed = self._local.table[at] if at >= 0 else self._probe_scores(speakers, [name])[0]
            others = self._distinct[self._distinct != at]
            claim = self._among(speakers, others, voice, claimed, speakers.pitch(name))
            if len(self._claims) >= CLAIMS_KEPT:
                self._claims = {}
            self._claims[name] = claim
        return claim

    def visitors(self, speakers: Speakers, voices: Sequence[Voice], pitches: Array) -> list[Claim]:
        """Claims to be voices that are not stored."""
        scores = np.full((len(voices), len(self._names)), np.nan)
        self._fill(speakers, scores, dict(enumerate(voices)))
        each = zip(voices, scores, pitches, strict=True)
        return [self._among(speakers, self._distinct, *visitor) for visitor in each]

    def save_scores(self, speakers: Speakers) -> None:
        """Store every model's scores for the probes, so that no claim has to wait for them."""
        local = dict(zip(self._names, self._local.table, strict=True))
        for names in lots(speakers.not_scored_on(self._probes)):
            rest = [name for name in names if name not in local]
            scores = local | dict(zip(rest, self._probe_scores(speakers, rest), strict=True))
            for name in names:
                speakers.save_probe_scores(name, self._probes, scores[name])

    def _among(
        self, speakers: Speakers, others: Array, voice: Voice, claimed: Array, pitch: float
    ) -> Claim:
        neighbours = find_neighbours(others, claimed, voice.cohort, pitch, self._local)
        names = [] if isinstance(neighbours, int) else [self._names[at] for at in neighbours.voices]
        self._voices |= {name: speakers.voice(name) for name in names if name not in self._voices}
        return Claim(voice, neighbours, [self._voices[name] for name in names])

    def _probe_scores(self, speakers: Speakers, names: Sequence[str]) -> Array:
        """(names, probes): what is stored, and the rest computed."""
        stored = [speakers.probe_scores(name, self._probes) for name in names]
        scores = np.reshape(stored, (len(names), len(self._probes)))
        lacking = np.flatnonzero(np.isnan(scores).any(axis=1)).tolist()
        self._fill(speakers, scores, {at: speakers.voice(names[at]) for at in lacking})
        return scores

    def _fill(self, speakers: Speakers, scores: Array, voices: Mapping[int, Voice]) -> None:
        for at in np.flatnonzero(np.isnan(scores).any(axis=0)):
            rows = np.flatnonzero(np.isnan(scores[:, at]))
            probe = speakers.probe(self._names[at], self._digests[at])
            found = score_voices(self._trained, [probe], [voices[row] for row in rows.tolist()])
            scores[rows, at] = found.astype(np.float32)  # as they are stored
