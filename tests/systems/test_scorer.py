import numpy as np
import pytest

from spkdask.systems import Model, System, Utterance
from spkdask.systems.scorer import Scorer


class Product(System):
    """A voice is one number, and a score is the product of two."""

    def features(self, samples):
        return {"x": samples}

    def enrol(self, utterances, state):
        return {"x": np.concatenate([utterance.arrays["x"] for utterance in utterances])}

    def score(self, test, models, state, rivals):
        return np.array([test["x"][0] * model.arrays["x"][0] for model in models])


def voice(value):
    return {"x": np.array([value], float)}


# The claim scores 10. The test scores 2, 2, 6 and 14 on the cohort: mean 6, deviation √24.
# The model scores 0, 10, 10 and 20 on the impostors: mean 10, deviation √50.
@pytest.mark.parametrize(
    ("norm", "expected"),
    [("none", 10), ("t", 4 / 24**0.5), ("z", 0), ("s", 2 / 24**0.5), ("as", (0 / 4 - 5 / 5) / 2)],
)
def test_norms_match_the_worked_example(norm, expected):
    cohort = [Model("c", voice(value)) for value in (1, 1, 3, 7)]
    impostors = [Utterance("i", voice(value)) for value in (0, 2, 2, 4)]
    scorer = Scorer(Product(norm=norm, norm_top=2), {}, cohort=cohort, impostors=impostors)
    claim = Model("claim", scorer.enrol([[voice(5)]]))
    assert scorer.score(voice(2), [claim])[0] == pytest.approx(expected)


def test_enrolment_does_not_depend_on_the_order_of_recordings():
    recordings, scorer = [[voice(value)] for value in (3, 1, 2)], Scorer(Product(), {})
    forwards, backwards = (scorer.enrol(each) for each in (recordings, recordings[::-1]))
    assert forwards["x"].tolist() == backwards["x"].tolist()
    assert scorer.enrol([[None], [None, voice(1)]]) is None


def test_a_score_that_is_not_finite_is_a_fault_not_a_rejection():
    with pytest.raises(ValueError, match=r"Product\.score"):
        Scorer(Product(norm="none"), {}).score(voice(np.nan), [Model("claim", voice(1))])
