"""`spkdask quickstart`, on generated voices that a loopback server offers as LibriSpeech."""

import hashlib
import json
import shlex
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from spkdask import InputError
from spkdask.cli import app
from spkdask.corpus import librispeech
from spkdask.corpus.voices import draw_session, draw_voice, speak

READERS = 12


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def record(folder, rng, session, count):
    folder.mkdir(parents=True)
    paths = [folder / f"{take}.flac" for take in range(count)]
    for path in paths:
        soundfile.write(path, speak(rng, session, 4, 8000), 8000)
    return paths


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The options that download from it."""
    rng, root = np.random.default_rng(0), tmp_path / "site" / "LibriSpeech"
    sessions = [draw_session(rng, draw_voice(rng, "fm"[at % 2])) for at in range(READERS)]
    for reader, chapter in product(range(READERS), range(2)):
        record(root / f"dev-clean/{reader}/{chapter}", rng, sessions[reader], 2)
    (root / "SPEAKERS.TXT").write_text("".join(f"{n}|{'FM'[n % 2]}\n" for n in range(READERS)))
    with tarfile.open(packed := root.with_name("dev-clean.tar.gz"), "w:gz") as archive:
        archive.add(root, root.name)
    checksum = hashlib.md5(packed.read_bytes()).hexdigest()
    monkeypatch.setitem(librispeech.CHECKSUMS, "dev-clean", f"md5:{checksum}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=root.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield "--subset", "dev-clean", "--url", f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_the_printed_commands_accept_a_speaker_and_reject_an_impostor(
    tmp_path, mirror, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    small = "--workers", 1, "--false-accept-rate", 0.06  # there are too few trials for 1%
    printed = command("quickstart", "my folder", *small, *mirror).stdout
    lines = [shlex.split(line)[1:] for line in printed.splitlines() if line.startswith("  spkdask")]
    adapt, enrol, verify, *try_out = lines
    assert [command(*words).exit_code for words in try_out] == [0, 0, 0, 1]

    rng = np.random.default_rng(1)
    people = [draw_session(rng, draw_voice(rng, "f")) for _ in range(10)]
    alice = record(tmp_path / "alice", rng, people[0], 5)
    *others, stranger = (record(tmp_path / str(at), rng, people[at], 1)[0] for at in range(1, 10))
    command(*enrol[:-1], *alice)
    assert "too few local voices" in command(*verify[:-1], alice[0]).stdout
    command(*adapt[:-1], *others)
    own, other = (command(*verify[:-1], call, "--json").stdout for call in (alice[0], stranger))
    assert json.loads(own)["llr"] > json.loads(other)["llr"]
    assert not json.loads(other)["accept"]

    with pytest.raises(InputError, match="may hold enrolled speakers"):
        command("quickstart", "my folder", *mirror)


@pytest.mark.parametrize(
    ("options", "message"),
    [((), "with its --frontend"), (("--frontend", "wespeaker"), "absent.onnx")],
)
def test_a_faulty_network_is_refused_before_the_download(tmp_path, options, message):
    arguments = "--source", tmp_path, "--network", tmp_path / "absent.onnx", *options
    with pytest.raises(InputError, match=message):
        command("quickstart", tmp_path / "out", *arguments)
