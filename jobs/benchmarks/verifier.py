"""The verifier's time and memory with few and with many voices, and with a very long recording.

    python jobs/benchmarks/verifier.py RUN [--system robust] [--voices 10000] [--hours 3]

The first 500 voices are enrolled from a manifest of 2 s clips of the corpus. The others are
perturbed copies of their models, stored with the same clips' features.
"""

import argparse
import sys
import tempfile
import warnings
from itertools import count, cycle
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from processes import SPKDASK, Usage, measure
from timing import best_times

import spkdask
from spkdask.corpus import read_audio
from spkdask.verifier import EnrolmentWarning
from spkdask.verifier.speakers import DATABASE, Recording, Voice, open_speakers

RATE = 8000
CLIPS = 500
CALL_SECONDS = 10
LENIENT = "--false-accept-rate", 0.5  # a command that rejects would count as failed


def report(work: str, usage: Usage) -> None:
    print(f"| {work} | command | {usage.seconds:.2f} | {usage.own_megabytes:.0f} |", flush=True)


def clone_voices(model: Path, total: int) -> None:
    rng = np.random.default_rng(0)

    def perturbed(array: np.ndarray) -> np.ndarray:
        """A tenth of the signs change, which keeps the precision that it is stored in."""
        return np.where(rng.random(array.shape, np.float32) < 0.1, -array, array)

    with open_speakers(model, write=True) as speakers:
        summary = speakers.summary()
        clips = [name for name in summary if name.startswith("clip")]
        for number, name in zip(range(len(summary), total), cycle(clips), strict=False):
            voice, (copies,) = speakers.voice(name), speakers.copies(name)
            recording = Recording(rng.bytes(32).hex(), 2, copies, 2, speakers.pitch(name), None)
            arrays = {key: perturbed(array) for key, array in voice.arrays.items()}
            speakers.add_recordings(f"copy{number}", [recording])
            speakers.save_voice(f"copy{number}", None, Voice(voice.cohort, arrays))


def time_calls(model: Path, speaker: str, call: Path) -> None:
    verifier = spkdask.Verifier(model)
    names, audio = list(verifier.speakers()), read_audio(call, sample_rate=RATE)
    claimed = (names[turn * 7919 % len(names)] for turn in count())  # seldom the same twice
    times = best_times(
        lambda: verifier.verify(next(claimed), audio, sample_rate=RATE),
        lambda: verifier.identify(audio, sample_rate=RATE),
    )
    among = f"{CALL_SECONDS} s, among {len(names):,}"
    for work, seconds in zip(("verify", "identify"), times, strict=True):
        print(f"| `{work}`, {among} | API, warm | {seconds:.4f} | |")
    usages = [measure(*SPKDASK, "verify", model, speaker, call, *LENIENT) for _ in range(3)]
    report(f"`verify`, {among}", min(usages))
    report(f"`identify`, {among}", measure(*SPKDASK, "identify", model, call))


def main(out: str, system: str, corpus: Path, voices: int, hours: float, scratch: Path) -> None:
    warnings.simplefilter("ignore", EnrolmentWarning)
    rows = pd.read_csv(corpus / "corpus.csv", dtype=str)
    rows["path"] = [str(corpus / path) for path in rows.path]
    model = spkdask.export(out, system, scratch / "model", false_accept_rate=0.01)
    people = rows[rows.role == "enrol"].groupby("speaker").path.agg(list)[:10]
    verifier, speaker, call = spkdask.Verifier(model), people.index[0], scratch / "call.wav"
    speech = np.concatenate([read_audio(path, sample_rate=RATE) for path in people.iloc[0][-4:]])
    soundfile.write(call, speech[: CALL_SECONDS * RATE], RATE)
    for name, paths in people.items():
        verifier.enrol(name, paths[:-4])
    print("| Work | Through | Seconds | Peak MB |\n|---|---|--:|--:|")
    time_calls(model, speaker, call)

    if hours:
        long = scratch / "long.wav"
        soundfile.write(
            long, np.resize((speech * 32767).astype(np.int16), int(hours * 3600 * RATE)), RATE
        )
        report(
            f"`verify`, {hours:g} h", measure(*SPKDASK, "verify", model, speaker, long, *LENIENT)
        )
        report(f"`enrol`, {hours:g} h", measure(*SPKDASK, "enrol", model, "long", long))
        verifier.remove("long")

    clips = rows[(rows.role == "test") & (rows.speaker != speaker)][:CLIPS]
    clips = clips.assign(role="enrol", speaker="clip-" + clips.id, start=0.5, end=2.5)
    clips.to_csv(scratch / "clips.csv", index=False)
    # A few clips hold too little speech, which the command reports as bad input.
    lenient = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]) not in (0, 2))"
    words = *SPKDASK, "enrol", model, "--manifest", scratch / "clips.csv"
    usage = measure(sys.executable, "-c", lenient, *words)
    report(
        f"`enrol --manifest`, {CLIPS} clips", usage._replace(own_megabytes=usage.child_megabytes)
    )
    clone_voices(model, voices - 1)
    words = *SPKDASK, "enrol", model, "last", *people.iloc[1][-4:]
    report("`enrol`, which scores every copy on the local voices", measure(*words))
    time_calls(model, speaker, call)
    print(f"\n{voices:,} voices take {(model / DATABASE).stat().st_size / 1e6:.0f} MB on disk")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="RUN")
    parser.add_argument("--system", default="robust")
    parser.add_argument("--corpus", type=Path, default=Path(__file__).parents[3] / "shared/corpus")
    parser.add_argument("--voices", type=int, default=10_000)
    parser.add_argument("--hours", type=float, default=3)
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
