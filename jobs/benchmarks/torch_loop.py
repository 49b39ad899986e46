"""The peer for a plain network: the usual loop on PyTorch and kaldi-native-fbank, with no spkdask.

    python jobs/benchmarks/torch_loop.py MANIFEST DEFINITION WEIGHTS

DEFINITION is a Python file with the class CAMPPlus. It prints the EER of all same-gender trials.
It uses one thread, on which PyTorch spends the least CPU time.
"""

import csv
import runpy
import sys
from collections import defaultdict

import kaldi_native_fbank
import numpy as np
import soundfile
import soxr
import torch

RATE, BANDS, DIMENSIONS = 16000, 80, 192


def embed(network, path):
    samples, rate = soundfile.read(path, dtype="float32")
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, BANDS
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(RATE, soxr.resample(samples, rate, RATE).tolist())
    bank.input_finished()
    features = np.array([bank.get_frame(t) for t in range(bank.num_frames_ready)])
    vector = network(torch.from_numpy(features - features.mean(axis=0))[None])[0].numpy()
    return vector / np.linalg.norm(vector)


def equal_error_rate(scores, targets):
    ranked = targets[np.argsort(scores)]
    misses = np.cumsum(ranked) / ranked.sum()
    false_accepts = 1 - np.cumsum(~ranked) / (~ranked).sum()
    return np.interp(0, misses - false_accepts, misses)


def main(manifest, definition, weights):
    torch.set_num_threads(1)
    network = runpy.run_path(definition)["CAMPPlus"](BANDS, DIMENSIONS, memory_efficient=False)
    network.eval().load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    enrolments, tests = defaultdict(list), []
    with open(manifest) as file, torch.inference_mode():  # noqa: PTH123
        for row in csv.DictReader(file):
            who, vector = (row["speaker"], row["gender"]), embed(network, row["path"])
            if row["role"] == "enrol":
                enrolments[who].append(vector)
            else:
                tests.append((who, vector))
    models = {who: np.mean(vectors, axis=0) for who, vectors in enrolments.items()}
    trials = [
        (vector @ model / np.linalg.norm(model), who == claim)
        for who, vector in tests
        for claim, model in models.items()
        if who[1] == claim[1]
    ]
    print(equal_error_rate(*map(np.array, zip(*trials, strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
