"""Where files are: URLs, stamps, and folders."""

import os
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import fsspec
import numpy as np
import pytest

from spkdask.corpus import (
    audio_files,
    file_stamps,
    inspect_audio,
    paths,
    resolve_path,
)
from tests.corpus.test_audio import CHIRP, EXPECTED, read


def test_urls_behave_like_local_files(folder, monkeypatch):
    monkeypatch.setattr(paths, "SETTLING_NANOSECONDS", 0)
    local, root = folder.sound("a.flac", CHIRP), f"memory://{folder.path.name}"
    url = resolve_path(f"{root}/lists", "../audio/take [1].flac")
    fsspec.filesystem("memory").pipe(url, Path(local).read_bytes())
    assert audio_files(root) == [url] == [f"{root}/audio/take [1].flac"]
    np.testing.assert_array_equal(read(url, start=1), EXPECTED[8000:])
    assert inspect_audio(url) == inspect_audio(local)
    before = file_stamps([url, local, url + "x", local + "x"])
    assert all(before[:2]) and before[2:] == [None, None]
    fsspec.filesystem("memory").pipe(url, b"other")
    folder.text("a.flac", "other")
    assert not set(file_stamps([url, local])) & set(before)


def test_a_stamp_notices_a_file_replaced_with_its_size_and_time_kept(folder, monkeypatch):
    path = folder.text("a.wav", "one")
    os.utime(path, (0, 0))
    assert file_stamps([path]) == [None]  # too fresh to trust
    monkeypatch.setattr(paths, "SETTLING_NANOSECONDS", 0)
    before = file_stamps([path])
    assert all(before) and file_stamps([path]) == before
    time.sleep(0.02)
    os.utime(folder.text("a.wav", "two"), (0, 0))
    assert file_stamps([path]) != before


def test_a_web_server_need_not_list_its_folders(folder, monkeypatch):
    class NoListings(SimpleHTTPRequestHandler):
        def list_directory(self, path):
            self.send_error(403)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder.sound("audio/a.wav", CHIRP)
    with HTTPServer(("127.0.0.1", 0), partial(NoListings, directory=folder.path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/audio/a.wav"
        assert file_stamps([url]) == [None]
        np.testing.assert_array_equal(read(url), EXPECTED)
        server.shutdown()


@pytest.mark.parametrize(
    ("base", "path", "resolved"),
    [
        ("/lists", r"C:\audio\a.wav", "C:/audio/a.wav"),
        (r"C:\corpus\lists", r"..\a.wav", "C:/corpus/a.wav"),
        ("/lists", r"\\server\share\a.wav", "//server/share/a.wav"),
        ("/lists", "file:///D:/a.wav", "D:/a.wav"),
        ("s3://bucket/lists", r"..\a.wav", "s3://bucket/a.wav"),
    ],
)
def test_windows_paths_stay_absolute(base, path, resolved):
    assert resolve_path(base, path) == resolved


def test_folders_are_listed_without_hidden_files_or_loops(folder):
    wanted = [folder.text(name, "") for name in ("a/1.WAV", "b/c/2.flac")]
    for name in ("a/._1.wav", ".trash/3.wav", "a/notes.txt"):
        folder.text(name, "")
    (folder.path / "b" / "loop").symlink_to(folder.path)
    assert audio_files(folder.path) == wanted
