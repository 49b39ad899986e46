"""Each system's error rate on a part of the development corpus of real speech."""

import numpy as np
import pandas as pd
import pytest

import spkdask
from spkdask.hashing import digest

# EER in %, clean and in street noise at 5 dB, as measured. Learning amplifies the rounding in
# which processors differ, hence the margin.
MEASURED = {
    "robust": (2.8, 5.0),
    "gmm-mfcc": (3.9, 12.8),
    "gmm-plp": (3.2, 14.5),
    "ivector": (7.3, 19.6),
    "maxpool": (7.9, 16.7),
    "atbc": (10.5, 25.1),
}
MARGIN = 2.5


@pytest.fixture(scope="module")
def results(shared_corpus, local_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("accuracy")
    rows = pd.read_csv(shared_corpus / "corpus.csv", dtype=str)
    rows = rows.iloc[np.argsort(rows.id.map(digest))].query("gender == 'm'")
    most = {"background": 3, "enrol": 5, "test": 6}
    rows = rows[rows.groupby(["role", "speaker"]).cumcount() < rows.role.map(most)]
    rows.to_csv(folder / "corpus.csv", index=False)
    job = {
        "corpus": {"manifest": folder / "corpus.csv", "audio_root": shared_corpus},
        "noise": {"snr": [5], "sources": {"street": shared_corpus / "noise/street.ogg"}},
        "systems": {kind: {} for kind in MEASURED},
    }
    return spkdask.run(job, folder / "run", local_cluster, progress=False)


@pytest.mark.parametrize("system", MEASURED)
def test_the_error_rate_on_real_speech_holds(results, system):
    eers = 100 * results.eer.sel(system=system, noise="street").values
    assert eers == pytest.approx(MEASURED[system], abs=MARGIN)
