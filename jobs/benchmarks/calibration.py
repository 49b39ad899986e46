"""Calibrate on half of a run's speakers for 1% false accepts, and try the verifier on the rest.

    python jobs/benchmarks/calibration.py RUN [--system robust]

Speakers are enrolled without their gender, and every trial goes through `Verifier`.
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np

import spkdask
from spkdask.evaluation import select_speakers
from spkdask.hashing import digest

SNR = 5


def enrolled(run: spkdask.Run, model: Path, speakers: list[str]) -> spkdask.Verifier:
    verifier = spkdask.Verifier(model)
    for speaker in speakers:
        verifier.enrol(
            speaker, [c.path for c in run.catalog.clips["enrol"] if c.speaker == speaker]
        )
    return verifier


def try_on(run: spkdask.Run, verifier: spkdask.Verifier, speakers: list[str]) -> None:
    trials = select_speakers(run.results.isel(system=[0]), speakers).trial.to_dataframe()
    cohorts = {speaker: facts["cohort"] for speaker, facts in verifier.speakers().items()}
    claims = trials.drop_duplicates("speaker")
    right = sum(claims.gender == claims.speaker.map(cohorts))
    print(f"\n{right} of {len(claims)} speakers were given their own gender's cohort\n")
    print(
        "| Condition | False accepts (%) | Misses (%) | Tests not scored (%) |\n|---|--:|--:|--:|"
    )
    for noise in [None, *run.results.noise.values]:
        accepted, unscored = set(), []
        for segment in trials.segment.unique():
            audio = run.audio(segment, noise=noise, snr=SNR if noise else math.inf)
            heard = {"audio": audio.values, "sample_rate": audio.sample_rate}
            ranking = verifier.identify(**heard).ranking  # every claim's score at once
            threshold = verifier.verify(speakers[0], **heard).threshold
            accepted |= {(each.speaker, segment) for each in ranking if each.llr >= threshold}
            unscored.append(not ranking)
        accepts = np.array(
            [pair in accepted for pair in zip(trials.speaker, trials.segment, strict=True)]
        )
        rates = accepts[~trials.target].mean(), 1 - accepts[trials.target].mean(), np.mean(unscored)
        condition = f"{noise} {SNR} dB" if noise else "clean"
        print(f"| {condition} | {' | '.join(f'{100 * rate:.1f}' for rate in rates)} |", flush=True)


def main(out: str, system: str) -> None:
    run = spkdask.open_run(out)
    speakers = sorted(run.results.claimed.values, key=digest)
    halves = speakers[::2], speakers[1::2]
    for fitted, tried in (halves, halves[::-1]):
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder, "model")
            spkdask.export(out, system, model, false_accept_rate=0.01, speakers=fitted)
            try_on(run, enrolled(run, model, tried), tried)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--system", default="robust")
    arguments = parser.parse_args()
    main(arguments.run, arguments.system)
