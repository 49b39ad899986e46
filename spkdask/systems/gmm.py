"""The papers' baselines: a universal background model with MAP-adapted speakers."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from spkdask.arrays import Array, Arrays, Floats
from spkdask.hashing import random_stream
from spkdask.systems import mixture
from spkdask.systems.base import Model, Stage
from spkdask.systems.cepstral import Cepstra, CepstralSystem, Deltas, frames_of, stacked_frames
from spkdask.systems.steps import Utterance
from spkdask.systems.top_scoring import log_density_shifts, log_likelihood_ratios

START_FRAMES = 200_000
FRAMES_PER_COMPONENT = 20  # a smaller background gets a smaller mixture, not an overfitted one


class GmmMfcc(CepstralSystem):
    """GMM-UBM on Wang's 34 mel cepstral features."""

    train_seconds: ClassVar[float] = 2400

    by_gender: Annotated[bool, Stage.SCORING] = True
    components: Annotated[int, Stage.BACKGROUND, Field(ge=1, le=4096)] = 512
    iterations: Annotated[int, Stage.BACKGROUND, Field(ge=1, le=100)] = 5
    relevance: Annotated[float, Stage.ENROLMENT, Field(gt=0)] = 16.0
    top: Annotated[int, Stage.SCORING, Field(ge=1, le=64)] = 5

    def train(self, background: Sequence[Utterance]) -> Arrays:
        rng = random_stream(self.seed, "background model")
        frames = stacked_frames(background)
        components = min(self.components, max(1, len(frames) // FRAMES_PER_COMPONENT))
        sample: Floats = frames[rng.permutation(len(frames))[:START_FRAMES]]
        return mixture.grow(sample, components=components, rng=rng)

    @property
    def rounds(self) -> int:
        return self.iterations

    def accumulate(self, background: Sequence[Utterance], state: Arrays) -> Arrays:
        return {"statistics": mixture.statistics(stacked_frames(background), state)}

    def update(self, state: Arrays, totals: Arrays) -> Arrays:
        return mixture.maximise(totals["statistics"])

    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        means = mixture.adapt_means(stacked_frames(utterances), state, relevance=self.relevance)
        return {"shifts": log_density_shifts(means, state)}

    def score(
        self, test: Arrays, models: Sequence[Model], state: Arrays, rivals: Sequence[Model]
    ) -> Array:
        speakers = [model.arrays["shifts"] for model in models]
        return log_likelihood_ratios([frames_of(test)], [speakers], state, top=self.top)[0]

    def score_all(
        self,
        tests: Sequence[Arrays],
        claims: Sequence[Sequence[Model]],
        cohort: Sequence[Model],
        state: Arrays,
        rivals: Sequence[Model],
    ) -> list[Array]:
        if type(self).score is not GmmMfcc.score:  # a subclass scores in its own way
            return super().score_all(tests, claims, cohort, state, rivals)
        speakers = [[model.arrays["shifts"] for model in (*own, *cohort)] for own in claims]
        return log_likelihood_ratios(list(map(frames_of, tests)), speakers, state, top=self.top)


class GmmPlp(GmmMfcc):
    """GMM-UBM on Qi's 39 PLP features, with log energy for c0: it holds up better in noise."""

    analysis: Literal["mfcc", "plp"] = "plp"
    cepstra: Cepstra = 12
    deltas: Deltas = 2
