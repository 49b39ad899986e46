"""The two papers' features as scikit-learn transformers.

`X` is a sequence of recordings: paths, or arrays of samples at `sample_rate`.
"""

import os
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from spkdask.arrays import Array, Arrays, Floats
from spkdask.corpus.audio import as_samples
from spkdask.errors import InputError
from spkdask.sparse import pooled_codes
from spkdask.systems import System
from spkdask.systems.atbc import Atbc
from spkdask.systems.fitting import Training
from spkdask.systems.maxpool import MaxPool
from spkdask.systems.scorer import Scorer


class MaxPooledCodes(TransformerMixin, BaseEstimator):
    """Wang's features: each atom's largest response, when all the dictionaries code jointly.

    `fit` learns a dictionary for each speaker in `y`, or just one without it. Give a `penalty` to
    code by the lasso in place of OMP.
    """

    def __init__(
        self,
        *,
        atoms: int = 256,
        n_nonzero: int = 1,
        penalty: float | None = None,
        sample_rate: int = 8000,
        seed: int = 0,
    ) -> None:
        self.atoms = atoms
        self.n_nonzero = n_nonzero
        self.penalty = penalty
        self.sample_rate = sample_rate
        self.seed = seed

    def fit(self, X: Iterable[Any], y: ArrayLike | None = None) -> Self:
        self.system_ = MaxPool(**_given(self))
        utterances = list(_features(self.system_, X))
        labels = np.zeros(len(utterances), int) if y is None else np.asarray(y)
        if labels.shape != (len(utterances),):
            raise InputError(f"y has shape {labels.shape}; give one speaker for each recording")
        self.speakers_ = np.unique(labels)
        speech = [[[utterances[at]] for at in np.flatnonzero(labels == n)] for n in self.speakers_]
        models = Scorer(self.system_, {}).enrol_all([("", each) for each in speech])
        self.dictionaries_ = np.array([model["atoms"] for model in models if model])
        return self

    def transform(self, X: Iterable[Any]) -> Array:
        """(recordings, speakers × atoms), with the speakers in the order of `speakers_`."""
        check_is_fitted(self)
        dictionaries, sparsity = list(self.dictionaries_), self.system_.sparsity
        together = np.arange(len(dictionaries))[None]
        return np.array(
            [
                pooled_codes(features["frames"], dictionaries, together, **sparsity).ravel()
                for features in _features(self.system_, X)
            ]
        )

    def get_feature_names_out(self, input_features: object = None) -> Array:
        names = [f"{speaker}_atom{at}" for speaker in self.speakers_ for at in range(self.atoms)]
        return np.array(names, object)


class AtbcFeatures(TransformerMixin, BaseEstimator):
    """Qi's features: the mean over a recording of its tuned lasso codes, on one dictionary."""

    def __init__(
        self,
        *,
        atoms: int | None = None,
        penalty: float = 0.1,
        rho: float = 50.0,
        sample_rate: int = 8000,
        seed: int = 0,
    ) -> None:
        self.atoms = atoms
        self.penalty = penalty
        self.rho = rho
        self.sample_rate = sample_rate
        self.seed = seed

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        self.system_ = Atbc(**_given(self))
        samples = [samples for samples, _ in _heard(self.system_, X)]
        training = Training(self.system_, samples, [str(at) for at in range(len(samples))])
        self.dictionary_ = training.state["atoms"]
        return self

    def transform(self, X: Iterable[Any]) -> Array:
        """(recordings, atoms)"""
        check_is_fitted(self)
        system, dictionary = self.system_, {"atoms": self.dictionary_}
        codes = (system.encode(each, dictionary) for each in _features(system, X))
        return np.array([system.expectation([each], dictionary) for each in codes])

    def get_feature_names_out(self, input_features: object = None) -> Array:
        return np.array([f"atom{at}" for at in range(len(self.dictionary_))], object)


def _given(estimator: BaseEstimator) -> dict[str, Any]:
    return {name: value for name, value in estimator.get_params().items() if value is not None}


def _features(system: System, recordings: Iterable[Any]) -> Iterator[Arrays]:
    return (features for _, features in _heard(system, recordings))


def _heard(system: System, recordings: Iterable[Any]) -> Iterator[tuple[Floats, Arrays]]:
    rate = system.sample_rate
    for at, audio in enumerate(recordings):
        is_path = isinstance(audio, str | os.PathLike)
        samples = as_samples(audio, sample_rate=rate, rate=None if is_path else rate)
        if (features := system.features(samples)) is None:
            name = audio if is_path else f"recording {at}"
            raise InputError(f"{name}: has no usable speech; leave it out")
        yield samples, features
