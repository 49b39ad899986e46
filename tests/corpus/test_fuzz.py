"""Damaged input gives a result or an InputError, and never another exception."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from spkdask.corpus import AudioFile, CorpusSpec, as_samples, load_corpus, read_scores, read_trials
from spkdask.corpus.pipes import parse_recording
from spkdask.errors import InputError
from spkdask.hashing import random_stream
from tests.corpus.test_manifests import CUT

SCALE = int(os.environ.get("SPKDASK_FUZZ_SCALE", "1"))
PIECES = [
    *"\"',;\t \n\r#|:{}[]\\\0é",
    "",
    "-1",
    "1e999",
    "nan",
    "a",
    "f",
    "target",
    "-r",
    "-i",
    "null",
]

MANIFEST = "id,path,speaker,role,offset,duration,side\ne,1,x,enrol,0,1.5,a\nt,2,x,test,,,\n"
KEY = "x,t,a,target,Y\nx,t,b,nontarget,N\n"


def mutations(text, count):
    random = random_stream(0, text)
    for _ in range(count * SCALE):
        words = re.findall(r"[\w.-]+|\W", text)
        for at in random.integers(len(words), size=random.integers(1, 4)):
            choices = PIECES if random.random() < 0.6 else words
            words[at] = choices[random.integers(len(choices))]
        yield "".join(words)


@pytest.mark.parametrize(
    "text", [KEY, "x t 1.5 target\nx u -2 imp\n", "model\ttest\tside\tscore\nx\tt\ta\t1,5\n"]
)
def test_trial_and_score_lists(folder, text):
    trials = read_trials(folder.text("key", "x t target\n"))
    for mutated in mutations(text, 25):
        path = folder.text("list", mutated)
        for read, more in ((read_trials, None), (read_trials, "alize"), (read_scores, trials)):
            with suppress(InputError):
                assert len(read(path, more))


@pytest.mark.parametrize(
    ("name", "text"),
    [("corpus.csv", MANIFEST), ("key", KEY), ("cuts.jsonl", json.dumps(CUT, separators=",:"))],
)
def test_whole_corpora(folder, name, text):
    def inspect(paths):
        return [AudioFile(path, 32000, 8000, 2) for path in paths]

    spec = CorpusSpec(
        manifest=folder.text("corpus.csv", MANIFEST),
        trials=folder.text("key", KEY),
        background=folder.text("cuts.jsonl", json.dumps(CUT)),
    )
    assert len(load_corpus(spec, sample_rate=8000, inspect=inspect).trials) == 2
    for mutated in mutations(text, 8):
        folder.text(name, mutated)
        with suppress(InputError):
            assert len(load_corpus(spec, sample_rate=8000, inspect=inspect).trials)


@pytest.mark.parametrize(
    "pipe",
    [
        "sph2pipe -f wav -c 1 a.sph | sox -t wav - -r 8000 -t wav - remix 1 rate 8k |",
        'ffmpeg -v 8 -i a.wav -ar 8000 -af "pan=mono|c0=c0" -f wav - |',
    ],
)
def test_pipes(pipe):
    for mutated in mutations(pipe, 500):
        with suppress(ValueError):
            assert parse_recording(mutated).channel >= -1


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "NIST", "OGG"])
def test_audio_headers(folder, kind):
    content = Path(folder.sound("a", seconds=0.1, format=kind)).read_bytes()
    random = random_stream(0, kind)
    for _ in range(60 * SCALE):
        damaged = bytearray(content)
        for at in random.integers(100, size=random.integers(1, 4)):
            damaged[at] = random.choice([0, 1, 0x55, 255, random.integers(256)])
        size = random.integers(100) if random.random() < 0.1 else None
        with suppress(InputError):
            assert np.isfinite(as_samples(damaged[:size], sample_rate=8000)).all()
