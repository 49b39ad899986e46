"""Time each system of a run from a test's samples to its scores, against all its claims.

python jobs/benchmarks/per_test.py RUN
"""

import argparse
from collections.abc import Callable

from timing import best_times

import spkdask
from spkdask.arrays import Floats
from spkdask.systems import Model

TESTS = 60


def scorer(run: spkdask.Run, system: str, gender: str, tests: list[Floats]) -> Callable[[], list]:
    trained, rows = run.trained(system), run.rows("enrol", run.cell()[1])
    judge, claims = (
        trained.scorer(gender),
        set(run.results.speaker.values[run.results.gender == gender]),
    )
    firsts = rows[rows.model.isin(claims)].drop_duplicates("model").id
    heard = (run.audio(name, role="enrol").values for name in firsts)
    models = [Model("", judge.enrol([trained.enrolment_copies(samples)])) for samples in heard]
    return lambda: [judge.score(trained.describe(samples), models) for samples in tests]


def main(out: str) -> None:
    run = spkdask.open_run(out)
    gender = run.results.gender.values[0]
    segments = sorted(set(run.results.segment.values[run.results.gender == gender]))
    chosen = segments[:: max(1, len(segments) // TESTS)]
    noise, snr = run.results.noise.values[-1], run.results.snr.values[-1]
    audio = {"clean": [run.audio(segment).values for segment in chosen]}
    if snr < float("inf"):
        audio[f"{noise} {snr:g} dB"] = [run.audio(x, noise=noise, snr=snr).values for x in chosen]
    systems = list(run.catalog.systems)
    print(f"| CPU ms a test | {' | '.join(systems)} |\n|---|{'--:|' * len(systems)}")
    for name, tests in audio.items():
        times = best_times(*(scorer(run, system, gender, tests) for system in systems), seconds=4)
        print(f"| {name} | {' | '.join(f'{1e3 * each / len(tests):.2f}' for each in times)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    main(parser.parse_args().run)
