"""Time one test in each channel of a run, from its decoded samples to its scores.

python jobs/benchmarks/channels.py RUN SYSTEM
"""

import argparse
from collections.abc import Callable
from functools import partial

from per_test import TESTS, scorer
from timing import best_times

import spkdask
from spkdask.arrays import Floats
from spkdask.effects import AddedNoise, Chain, Noise, Recording


def main(out: str, system: str) -> None:
    run = spkdask.open_run(out)
    gender, rate = run.results.gender.values[0], run.job["sample_rate"]
    segments = sorted(set(run.results.segment.values[run.results.gender == gender]))
    audio = {name: run.audio(name).values for name in segments[:: max(1, len(segments) // TESTS)]}
    chains = {"white noise": Chain((AddedNoise(noise=Noise(name="", kind="white"), snr=5),))}
    for channel in run.results.channel.values[1:]:
        stored = run.catalog.chains[run.cell(channel=channel)[1].test]
        chains[channel] = Chain.from_json(stored.effects)
    heard: list[Floats] = []
    score = scorer(run, system, gender, heard)

    def hear_and_score(chain: Chain) -> list:
        heard[:] = (chain(Recording(samples, rate, id=name)) for name, samples in audio.items())
        return score()

    rivals: list[Callable[[], list]] = [partial(hear_and_score, each) for each in chains.values()]
    times = best_times(*rivals)
    print("| Condition | CPU ms a test | Against noise |\n|---|--:|--:|")
    for name, seconds in zip(chains, times, strict=True):
        print(f"| {name} | {1e3 * seconds / len(audio):.1f} | {seconds / times[0]:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("system")
    arguments = parser.parse_args()
    main(arguments.run, arguments.system)
