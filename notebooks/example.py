"""A small job on generated voices, so that every notebook runs with no data."""

from pathlib import Path

import spkdask
from spkdask.corpus import synthesize

FOLDER = Path(__file__).parents[1] / "runs" / "notebooks"


def example_job() -> dict:
    voices = FOLDER / "voices"
    synthesize(voices, speakers=8, background_speakers=12, enrol_seconds=24, background_seconds=12)
    return {
        "corpus": {"manifest": voices / "corpus.csv", "trials": voices / "trials.txt"},
        "noise": {"snr": [10, 0], "sources": {"white": "white", "babble": "babble"}},
        "systems": {"robust": {}, "gmm-mfcc": {"components": 128}, "maxpool": {}, "atbc": {}},
    }


def example_run() -> Path:
    """The folder of that job's run. Only the first call computes anything."""
    spkdask.run(example_job(), FOLDER / "run", progress=False)
    return FOLDER / "run"
