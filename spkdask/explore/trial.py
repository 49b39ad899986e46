"""One trial, opened up."""

import base64
import html
import io
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import soundfile
import xarray as xr

from spkdask.arrays import Arrays
from spkdask.errors import InputError
from spkdask.systems import Model
from spkdask.systems.codes import CODE_ARRAYS, unpack_codes
from spkdask.systems.maxpool import MaxPool
from spkdask.systems.panel import Panel


@dataclass(frozen=True)
class Trial:
    title: str
    test_speaker: str
    panel: Panel = field(repr=False)
    model: Model = field(repr=False)
    arrays: Arrays | None = field(repr=False)
    """The test's stored features or codes; None if it has no usable speech."""
    listen: Callable[[], xr.DataArray] = field(repr=False)

    @cached_property
    def audio(self) -> xr.DataArray:
        """The test with its noise."""
        return self.listen()

    @cached_property
    def score(self) -> float:
        return float(self.panel.score(self.arrays, [self.model])[0]) if self.arrays else math.nan

    @cached_property
    def cohort(self) -> pd.Series:
        """Scores before normalisation: the claim's, then those of its rivals or cohort."""
        models = [self.model, *(self._opponents or self.panel.cohort)]
        scores = [self._raw_score(model) for model in models]
        return pd.Series(
            scores, pd.Index([m.speaker for m in models], name="speaker"), name="score"
        )

    @property
    def codes(self) -> xr.DataArray | None:
        """The test's codes (frame, atom), if the system keeps them by frame."""
        if not self.arrays or CODE_ARRAYS[0] not in self.arrays:
            return None
        codes = unpack_codes(self.arrays, n_atoms=len(self.panel.state["atoms"]))
        return xr.DataArray(codes.toarray(), dims=("frame", "atom"), name="code")

    @property
    def pooled(self) -> xr.DataArray | None:
        """Under max pooling, the pooled codes (speaker, atom) of the claim and then its rivals."""
        system = self.panel.system
        if not (isinstance(system, MaxPool) and self.arrays and self._opponents):
            return None
        (pooled,) = system.pooled(self.arrays["frames"], [self.model], self.panel.rivals)
        speakers = np.array([model.speaker for model in (self.model, *self._opponents)], object)
        dims = ("speaker", "atom")
        return xr.DataArray(pooled, {"speaker": speakers}, dims, "pooled", {"title": self.title})

    @property
    def _opponents(self) -> list[Model]:
        system = self.panel.system
        return (
            system.opponents(self.model, self.panel.rivals) if isinstance(system, MaxPool) else []
        )

    def _raw_score(self, model: Model) -> float:
        return self.panel.raw_scores(self.arrays, [model])[0] if self.arrays else math.nan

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
