import pytest

import spkdask

SMALL = {"maxpool": {"atoms": 32}, "atbc": {}, "gmm-mfcc": {"components": 16, "iterations": 2}}


class Experiment:
    """A manifest and a job to edit, and a folder that each run goes on from."""

    def __init__(self, folder, rows, client):
        self.folder, self.rows, self._client = folder, rows.copy(), client
        self.out = folder / "run"
        self.job = {
            "corpus": {"manifest": folder / "corpus.csv"},
            "systems": {label: dict(options) for label, options in SMALL.items()},
        }

    def run(self, out=None, **options):
        self.rows.to_csv(self.folder / "corpus.csv", index=False)
        return spkdask.run(self.job, out or self.out, self._client, progress=False, **options)

    def stages_run(self):
        return set(spkdask.status(self.out).stages)

    def add_trials(self, lines):
        (self.folder / "trials.txt").write_text("\n".join(lines))
        self.job["corpus"]["trials"] = self.folder / "trials.txt"


@pytest.fixture
def experiment(tmp_path, manifest, local_cluster):
    return Experiment(tmp_path, manifest, local_cluster)


def by_trial(results):
    """Scores in an order that does not depend on the lists."""
    return results.score.set_index(trial=["speaker", "segment"]).sortby("trial")
