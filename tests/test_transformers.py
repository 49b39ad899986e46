import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from spkdask import InputError
from spkdask.corpus import read_audio
from spkdask.transformers import AtbcFeatures, MaxPooledCodes


@pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")
@pytest.mark.parametrize("features", [MaxPooledCodes(atoms=64), AtbcFeatures(rho=3)])
def test_features_identify_speakers_in_a_pipeline(features, manifest):
    enrol, test = (manifest[manifest.role == role] for role in ("enrol", "test"))
    pieces = [np.array_split(read_audio(path, sample_rate=8000), 2) for path in enrol.path]
    pipeline = clone(make_pipeline(features, Normalizer(), NearestCentroid()))
    pipeline.fit([half for halves in pieces for half in halves], enrol.speaker.repeat(2))
    assert pipeline.score(test.path, test.speaker) > 0.4  # chance is one in eight
    table = pipeline[0].set_output(transform="pandas").transform(test.path[:2].tolist())
    assert table.shape == (2, 8 * 64 if isinstance(features, MaxPooledCodes) else 171)


def test_a_silent_recording_is_named():
    with pytest.raises(InputError, match="recording 0"):
        AtbcFeatures().fit([np.zeros(8000)])
