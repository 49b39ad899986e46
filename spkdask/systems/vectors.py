"""Systems whose score is the product of a test's vector and a model's."""

from collections.abc import Sequence

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.systems.base import Model, System

DENSE_SHARE = 0.1  # of all pairs: with more trials than this, one matrix product is cheaper


class VectorSystem(System):
    """Give `vector` and `enrol`. A quadratic score, such as PLDA's, adds terms to both."""

    def vector(self, test: Arrays, state: Arrays) -> Floats:
        """A test's vector (d,), from what the chain made of it."""
        raise NotImplementedError(f"{type(self).__name__} needs a `vector` method")

    def model_array(self, test: Arrays) -> str:
        """The name of the array (d,) in a model that this test is multiplied by."""
        return "vector"

    def score(
        self, test: Arrays, models: Sequence[Model], state: Arrays, rivals: Sequence[Model]
    ) -> Array:
        return _products(self.vector(test, state), models, self.model_array(test))

    def score_all(
        self,
        tests: Sequence[Arrays],
        claims: Sequence[Sequence[Model]],
        cohort: Sequence[Model],
        state: Arrays,
        rivals: Sequence[Model],
    ) -> list[Array]:
        if len(tests) == 1:  # stacking the models would cost more than the products
            return super().score_all(tests, claims, cohort, state, rivals)
        scores: dict[int, Array] = {}
        names = [self.model_array(test) for test in tests]
        for name in set(names):
            chosen = [at for at in range(len(tests)) if names[at] == name]
            vectors = np.array([self.vector(tests[at], state) for at in chosen])
            own = _claim_scores(vectors, [claims[at] for at in chosen], name)
            common = vectors @ _stacked(cohort, name).T if cohort else vectors[:, :0]
            scores |= zip(chosen, map(np.concatenate, zip(own, common, strict=True)), strict=True)
        return [scores[at] for at in range(len(tests))]


def _claim_scores(vectors: Floats, claims: Sequence[Sequence[Model]], name: str) -> list[Array]:
    distinct = {id(model): model for models in claims for model in models}
    if sum(map(len, claims)) <= DENSE_SHARE * len(claims) * len(distinct):
        return [_products(*pair, name) for pair in zip(vectors, claims, strict=True)]
    column = {identity: at for at, identity in enumerate(distinct)}
    every = vectors @ _stacked(list(distinct.values()), name).T
    return [row[[column[id(m)] for m in models]] for row, models in zip(every, claims, strict=True)]


def _products(vector: Floats, models: Sequence[Model], name: str) -> Array:
    return np.array([model.arrays[name] @ vector for model in models])


def _stacked(models: Sequence[Model], name: str) -> Floats:
    return np.array([model.arrays[name] for model in models])
