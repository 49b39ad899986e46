"""One trial, opened up."""

import base64
import html
import io
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile
import xarray as xr

from spkdask.arrays import Arrays
from spkdask.errors import InputError
from spkdask.systems import Model
from spkdask.systems.codes import CODE_ARRAYS, unpack_codes
from spkdask.systems.scorer import Scorer


class Contest(NamedTuple):
    """One system's side of a trial."""

    weight: float
    scorer: Scorer
    model: Model | None
    pieces: list[Arrays]
    """The test's stored features or codes: none without usable speech, several if it is long."""

    def score(self) -> float:
        if not (self.model and self.pieces):
            return math.nan
        return float(np.mean([self.scorer.score(each, [self.model]) for each in self.pieces]))


@dataclass(frozen=True)
class Trial:
    title: str
    test_speaker: str
    parts: list["Contest"] = field(repr=False)
    """One, or in a fusion each part's. The cohort and the codes are those of the first."""
    listen: Callable[[], xr.DataArray] = field(repr=False)

    @cached_property
    def audio(self) -> xr.DataArray:
        """The test with its noise."""
        return self.listen()

    @cached_property
    def score(self) -> float:
        return sum(part.weight * part.score() for part in self.parts)

    @cached_property
    def cohort(self) -> pd.Series:
        """Scores before normalisation: the claim's, then those of its rivals or cohort."""
        _, scorer, model, pieces = self.parts[0]
        if not (model and pieces):
            return pd.Series([], name="score", dtype=float)
        rivals = [each for each in scorer.rivals if each.speaker in list(self._pooled)[1:]]
        models = [model, *(rivals or scorer.cohort)]
        scores = [np.mean(scorer.raw_scores(pieces, [[each]] * len(pieces))) for each in models]
        return pd.Series(
            scores, pd.Index([m.speaker for m in models], name="speaker"), name="score"
        )

    @property
    def codes(self) -> xr.DataArray | None:
        """The test's codes (frame, atom), if the system keeps them by frame."""
        _, scorer, _, pieces = self.parts[0]
        if not pieces or CODE_ARRAYS[0] not in pieces[0]:
            return None
        codes = [
            unpack_codes(each, n_atoms=len(scorer.state["atoms"])).toarray() for each in pieces
        ]
        return xr.DataArray(np.concatenate(codes), dims=("frame", "atom"), name="code")

    @property
    def pooled(self) -> xr.DataArray | None:
        """Under max pooling, the pooled codes (speaker, atom) of the claim and then its rivals."""
        if not (pooled := self._pooled):
            return None
        speakers, dims = np.array(list(pooled), object), ("speaker", "atom")
        return xr.DataArray(
            list(pooled.values()), {"speaker": speakers}, dims, "pooled", {"title": self.title}
        )

    @cached_property
    def _pooled(self) -> Arrays:
        _, scorer, model, pieces = self.parts[0]
        return (
            model and pieces and scorer.system.pooled_codes(pieces[0], model, scorer.rivals)
        ) or {}

    def _repr_html_(self) -> str:
        truth = f"; the voice is {self.test_speaker}'s" if self.test_speaker else ""
        text = html.escape(f"{self.title}{truth}. Score: {self.score:.3f}")
        try:
            audio = self.audio
        except InputError as error:
            return f"<p>{text}</p><p>{html.escape(str(error))}</p>"
        wav = io.BytesIO()
        samples = audio.values / max(1, np.abs(audio.values).max())
        soundfile.write(wav, samples, audio.attrs["sample_rate"], format="WAV")
        source = f"data:audio/wav;base64,{base64.b64encode(wav.getvalue()).decode()}"
        return f'<p>{text}</p><audio controls src="{source}"></audio>'
