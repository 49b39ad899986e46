import subprocess
import sys

from spkdask import Verifier

ENROL = """
import sys
from spkdask import Verifier
verifier = Verifier(sys.argv[1])
print(flush=True)
sys.stdin.read()
for path in sys.argv[2:]:
    verifier.enrol("ann", path, gender="f")
"""

DIE_WHILE_WRITING = """
import os, sys
from spkdask import Verifier
from spkdask.systems.gmm import GmmPlp
GmmPlp.enrol = lambda *arguments: os._exit(9)
Verifier(sys.argv[1]).enrol("ann", sys.argv[2], replace=True)
"""


def test_speakers_are_extended_replaced_and_erased_and_others_see_it(model, paths):
    writer, reader = Verifier(model), Verifier(model)
    first, second, test = paths["spk0000", "test"][:3]
    writer.enrol("Robert'); --", [first, first])
    before = reader.verify("Robert'); --", test).score
    writer.enrol("Robert'); --", [first, second])
    assert reader.speakers()["Robert'); --"]["recordings"] == 2
    assert reader.verify("Robert'); --", test).score != before
    writer.enrol("Robert'); --", first, replace=True)
    assert reader.verify("Robert'); --", test).score == before
    writer.remove("Robert'); --")
    assert reader.speakers() == {}
    assert b"Robert" not in (model / "speakers.sqlite").read_bytes()


def test_two_writers_lose_no_recording(model, paths):
    recordings = paths["spk0000", "test"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        subprocess.Popen([sys.executable, "-c", ENROL, model, *recordings[at::2]], **pipes)
        for at in range(2)
    ]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0]
    verifier = Verifier(model)
    verifier.enrol("in one go", recordings, gender="f")
    test = paths["spk0000", "enrol"][0]
    assert verifier.verify("ann", test).score == verifier.verify("in one go", test).score


def test_a_crash_in_mid_change_leaves_the_speaker_as_they_were(model, paths):
    verifier, test = Verifier(model), paths["spk0000", "test"][0]
    verifier.enrol("ann", paths["spk0000", "enrol"])
    before = verifier.speakers(), verifier.verify("ann", test)
    assert subprocess.run([sys.executable, "-c", DIE_WHILE_WRITING, model, test]).returncode == 9
    assert (Verifier(model).speakers(), Verifier(model).verify("ann", test)) == before
