"""Each system's error rate on a part of the development corpus of real speech."""

import numpy as np
import pandas as pd
import pytest

import spkdask
from spkdask.hashing import digest

# EER in %, clean and in street noise at 5 dB, as measured. Learning amplifies the rounding in
# which processors differ, hence the margin.
MEASURED = {
    "robust": (3.8, 7.1),
    "gmm-mfcc": (5.3, 17.6),
    "gmm-plp": (5.6, 16.7),
    "ivector": (12.7, 23.3),
    "maxpool": (11.3, 20.3),
    "atbc": (11.9, 24.8),
}
MARGIN = 2.5


@pytest.fixture(scope="module")
def results(shared_corpus, local_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("accuracy")
    rows = pd.read_csv(shared_corpus / "corpus.csv", dtype=str)
    rows = rows.iloc[np.argsort(rows.id.map(digest))].query("gender == 'm'")
    background = rows.speaker[rows.role == "background"].unique()
    rows = rows[~rows.speaker.isin(background[50:])]
    most = {"background": 2, "enrol": 3, "test": 5}
    rows = rows[rows.groupby(["role", "speaker"]).cumcount() < rows.role.map(most)]
    rows.to_csv(folder / "corpus.csv", index=False)
    job = {
        "corpus": {"manifest": folder / "corpus.csv", "audio_root": shared_corpus},
        "noise": {"snr": [5], "sources": {"street": shared_corpus / "noise/street.ogg"}},
        "systems": {kind: {} for kind in MEASURED} | {"ivector": {"rank": 100}},
    }
    return spkdask.run(job, folder / "run", local_cluster, progress=False)


@pytest.mark.parametrize("system", MEASURED)
def test_the_error_rate_on_real_speech_holds(results, system):
    eers = 100 * results.eer.sel(system=system, noise="street").values
    assert eers == pytest.approx(MEASURED[system], abs=MARGIN)
