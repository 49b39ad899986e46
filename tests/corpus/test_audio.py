import hashlib
import io
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import av
import fsspec
import librosa
import numpy as np
import pytest
import soundfile

from spkdask.corpus import (
    AudioFile,
    as_samples,
    audio_files,
    file_stamps,
    inspect_audio,
    read_audio,
    resolve_path,
)
from spkdask.errors import InputError

TIMES = np.arange(5 * 8000) / 8000
CHIRP = (12000 * np.sin(2 * np.pi * (200 + 150 * TIMES) * TIMES)).astype(np.int16)
EXPECTED = CHIRP / np.float32(32768)


def read(path, **options):
    return read_audio(path, sample_rate=8000, **options)


def write_with_ffmpeg(path, codec, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(CHIRP[None], format="s16", layout="mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))
    return str(path)


def shorten(samples):
    """A version 2 shorten stream of one block, coded with the order-0 predictor."""

    def rice(value, bits):
        return "0" * (value >> bits) + "1" + format(value % (1 << bits) + (1 << bits), "b")[1:]

    def number(value):
        return rice(value.bit_length(), 2) + rice(value, value.bit_length())

    # 16-bit little-endian, one channel, the block size, and no LPC, means or skipped bytes.
    bits = "".join(map(number, [5, 1, len(samples), 0, 0, 0])) + rice(0, 2) + rice(12, 3)
    bits += "".join(rice(2 * x if x >= 0 else -2 * x - 1, 13) for x in samples.tolist())
    bits += rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    return b"ajkg\x02" + int(bits, 2).to_bytes(len(bits) // 8)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[("a.wav", {"subtype": kind}) for kind in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")],
        ("a.flac", {}),
        ("a.sph", {"format": "NIST", "endian": "BIG"}),
        ("sphere-named.wav", {"format": "NIST"}),
    ],
)
def test_lossless_containers_give_identical_samples(folder, name, options):
    path = folder.sound(name, EXPECTED if options.get("subtype") == "FLOAT" else CHIRP, **options)
    assert read(path).dtype == np.float32
    np.testing.assert_array_equal(read(path), EXPECTED)
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    assert inspect_audio(path) == AudioFile(digest, len(CHIRP), 8000, 1)


@pytest.mark.parametrize(
    ("name", "subtype"),
    [
        *[("a.wav", kind) for kind in ("PCM_U8", "ULAW", "ALAW", "GSM610")],
        *[("a.ogg", "VORBIS"), ("a.ogg", "OPUS"), ("a.mp3", None)],
    ],
)
def test_lossy_codings_stay_close_and_segments_are_exact(folder, name, subtype):
    path = folder.sound(name, CHIRP, subtype=subtype)
    whole = read(path)
    assert np.corrcoef(whole[: len(CHIRP)], CHIRP)[0, 1] > 0.95
    assert inspect_audio(path).frames == len(whole)
    for start in (0.5, 3, 4.97):
        first = round(start * 8000)
        segment = read(path, start=start, end=start + 0.02)
        np.testing.assert_allclose(segment, whole[first : first + 160], atol=1e-4)


def test_m4a_is_read_through_the_extra(tmp_path):
    path = write_with_ffmpeg(tmp_path / "a.m4a", "alac")
    np.testing.assert_array_equal(read(path), EXPECTED)
    np.testing.assert_array_equal(read(path, start=1, end=2), EXPECTED[8000:16000])
    assert inspect_audio(path).frames == len(CHIRP)


def test_shorten_coded_sphere_is_read_through_the_extra(folder):
    header = (
        "NIST_1A\n   1024\nsample_count -i 2000\nsample_n_bytes -i 2\nchannel_count -i 1\n"
        "sample_byte_format -s2 01\nsample_rate -i 8000\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    path = folder.text("a.sph", header.ljust(1024).encode() + shorten(CHIRP[:2000]))
    np.testing.assert_array_equal(read(path), EXPECTED[:2000])


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    path = write_with_ffmpeg(tmp_path / "a.m4a", "aac")
    monkeypatch.setitem(sys.modules, "av", None)
    assert "spkdask[av]" in inspect_audio(path).problem


def test_files_that_do_not_state_their_length_are_read_whole(folder):
    wav = bytearray(Path(folder.sound("a.wav", CHIRP)).read_bytes())
    wav[4:8] = wav[40:44] = b"\xff" * 4
    np.testing.assert_array_equal(read(folder.text("piped.wav", bytes(wav))), EXPECTED)
    mp3 = write_with_ffmpeg(folder.path / "a.mp3", "mp3", write_xing="0")
    assert inspect_audio(mp3).frames == len(read(mp3)) >= len(CHIRP)


@pytest.mark.parametrize("kind", ["WAV", "NIST", "FLAC", "OGG", "MP3", "AIFF", "W64", "RF64"])
def test_truncation_is_noticed(folder, kind):
    path = folder.sound("a", seconds=5, format=kind)
    os.truncate(path, Path(path).stat().st_size * 2 // 3)
    assert "truncated" in inspect_audio(path).problem
    with pytest.raises(InputError, match="truncated"):
        read(path)


def test_inspection_describes_bad_files_without_raising(folder):
    faults = {
        str(folder.path / "absent.wav"): "no such file",
        str(folder.path): "is a folder",
        folder.text("empty.wav", ""): "0 bytes",
        folder.text("text.wav", "not a sound"): "is not audio",
        folder.sound("header.wav", seconds=0): "no samples",
        folder.sound("nan.wav", np.append(EXPECTED, np.nan), subtype="FLOAT"): "NaN",
        folder.sound("long.wav", seconds=6 * 3600 + 1, rate=1): "limit of 6 hours",
    }
    for path, fault in faults.items():
        found = AudioFile(*json.loads(json.dumps(inspect_audio(path))))
        assert found.problem.startswith(path) and fault in found.problem


def test_channels_that_differ_are_never_mixed_or_picked_silently(folder):
    call = folder.sound("call.wav", np.column_stack([CHIRP, CHIRP[::-1]]))
    with pytest.raises(InputError, match="state the channel"):
        read(call)
    with pytest.raises(InputError, match="no channel 2"):
        read(call, channel=2)
    np.testing.assert_array_equal(read(call, channel=1), EXPECTED[::-1])
    copies = folder.sound("copies.wav", np.column_stack([CHIRP, CHIRP]))
    np.testing.assert_array_equal(read(copies), EXPECTED)
    assert inspect_audio(call).channels_differ and not inspect_audio(copies).channels_differ


def test_a_segment_may_overrun_only_by_rounding(folder):
    path = folder.sound("a.wav", CHIRP)
    np.testing.assert_array_equal(read(path, start=4, end=5.01), EXPECTED[32000:])
    for times in ({"start": 4, "end": 6}, {"start": 7}):
        with pytest.raises(InputError, match="ends before"):
            read(path, **times)


def test_long_recordings_resample_as_one_piece_in_bounded_memory(folder):
    path = folder.sound("long.wav", seconds=400, rate=44100)
    whole = soundfile.read(path, dtype="float32")[0]
    expected = librosa.resample(whole, orig_sr=44100, target_sr=8000)
    tracemalloc.start()
    samples = read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(samples, expected, atol=1e-4)
    assert peak < 0.75 * whole.nbytes


@pytest.mark.parametrize(
    "samples",
    [
        CHIRP,
        CHIRP.tolist(),
        CHIRP.astype(np.int32),
        CHIRP.astype(np.int32) << 8,
        CHIRP.astype(np.float32),
        CHIRP[None],
        np.stack([0 * CHIRP, CHIRP]),
        CHIRP.astype(np.int32) << 16,
        (CHIRP.astype(np.int32) + 32768).astype(np.uint16),
        EXPECTED.astype(float),
        np.column_stack([CHIRP, CHIRP]),
    ],
)
def test_arrays_conform_to_what_their_file_would_give(folder, samples):
    expected = read(folder.sound("a.wav", CHIRP, rate=16000))
    np.testing.assert_array_equal(as_samples(samples, rate=16000, sample_rate=8000), expected)


@pytest.mark.parametrize(
    ("samples", "fault"),
    [
        ([0.0, np.inf], "infinite"),
        (np.zeros((100, 8000)), "shape"),
        ((8000, CHIRP), "tuple"),
        (io.StringIO("RIFF"), "binary"),
        (bytearray(CHIRP.tobytes()), "bytes"),
        (CHIRP.view(np.uint8), "scale"),
        (CHIRP.view(np.uint16), "scale"),
        (CHIRP.astype(np.int64) << 40, "scale"),
        (np.eye(2), "state the channel"),
        (["a"], "integer or floating"),
    ],
)
def test_bad_arrays_are_refused(samples, fault):
    with pytest.raises(InputError, match=fault):
        as_samples(samples, rate=8000, sample_rate=8000)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_a_file_in_memory_reads_as_it_does_on_disk(folder, name):
    path = folder.sound(name, np.column_stack([CHIRP[::-1], CHIRP]), rate=16000)
    content, spent = Path(path).read_bytes(), io.BytesIO()
    spent.write(content)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
        for audio in (content, bytearray(content), memoryview(content), spent, pipe.stdout):
            samples = as_samples(audio, sample_rate=8000, channel="B")
            np.testing.assert_array_equal(samples, read(path, channel=1))


def test_upsampling_is_asked_for_and_starts_at_telephone_rate():
    samples = as_samples(CHIRP, rate=8000, sample_rate=22050, upsample=True)
    expected = librosa.resample(EXPECTED, orig_sr=8000, target_sr=22050)
    np.testing.assert_array_equal(samples, expected)
    for rate, upsample in ((8000, False), (6000, True)):
        with pytest.raises(InputError, match=f"sampled at {rate} Hz"):
            as_samples(CHIRP, rate=rate, sample_rate=16000, upsample=upsample)


def test_reading_audio_imports_nothing_heavy():
    code = "import sys, spkdask.corpus.audio; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "librosa", "scipy", "pooch", "fsspec", "pydantic"} & set(modules)


def test_urls_behave_like_local_files(folder):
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


def test_folders_are_listed_without_hidden_files_or_loops(folder):
    wanted = [folder.text(name, "") for name in ("a/1.WAV", "b/c/2.flac")]
    for name in ("a/._1.wav", ".trash/3.wav", "a/notes.txt"):
        folder.text(name, "")
    (folder.path / "b" / "loop").symlink_to(folder.path)
    assert audio_files(folder.path) == wanted
