import hashlib
import io
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import av
import librosa
import numpy as np
import pytest
import scipy.signal
import soundfile

from spkdask.corpus import (
    AudioFile,
    as_samples,
    decoders,
    inspect_audio,
    read_audio,
)
from spkdask.errors import InputError

TIMES = np.arange(5 * 8000) / 8000
CHIRP = (12000 * np.sin(2 * np.pi * (200 + 150 * TIMES) * TIMES)).astype(np.int16)
EXPECTED = CHIRP / np.float32(32768)


def read(path, **options):
    return read_audio(path, sample_rate=8000, **options)


def write_with_ffmpeg(path, codec, rate=8000, **options):
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = "Cafe call"
        stream = container.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(CHIRP[None], format="s16", layout="mono")
        frame.sample_rate = rate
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
    fingerprint = inspect_audio(folder.sound("original.wav", CHIRP)).fingerprint
    assert inspect_audio(path) == AudioFile(digest, len(CHIRP), 8000, 1, fingerprint=fingerprint)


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


def test_a_tag_that_is_not_utf8_does_not_stop_the_extra(tmp_path):
    write_with_ffmpeg(path := tmp_path / "a.m4a", "alac")
    before, after = path.read_bytes().split(b"Cafe")
    path.write_bytes(before + "Café".encode("latin-1") + after)
    np.testing.assert_array_equal(read(str(path)), EXPECTED)


def test_shorten_coded_sphere_is_read_through_the_extra(folder):
    header = (
        "NIST_1A\n   1024\nsample_count -i 2000\nsample_n_bytes -i 2\nchannel_count -i 1\n"
        "sample_byte_format -s2 01\nsample_rate -i 8000\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    path = folder.text("a.sph", header.ljust(1024).encode() + shorten(CHIRP[:2000]))
    np.testing.assert_array_equal(read(path), EXPECTED[:2000])


def test_shorten_coded_ulaw_is_refused_with_the_command_that_converts_it(folder):
    header = "NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\nend_head\n"
    assert "sph2pipe -f wav" in inspect_audio(folder.text("a.sph", header.ljust(2000))).problem


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", "mp3"), ("a.wav", "g722"), ("a.g722", "g722"), ("a.aac", "aac")],
)
@pytest.mark.parametrize("tag", [b"", b"ID3\4\0\0\0\0\x10\0" + bytes(2048)], ids=["", "id3"])
def test_other_codings_are_read_with_or_without_a_tag(folder, name, codec, tag):
    content = Path(write_with_ffmpeg(folder.path / name, codec, rate=16000)).read_bytes()
    samples = read_audio(folder.text(name, tag + content), sample_rate=16000)
    assert abs(len(samples) - len(CHIRP)) < 2500
    assert scipy.signal.correlate(samples, EXPECTED).max() > 0.9 * EXPECTED @ EXPECTED


@pytest.mark.parametrize(
    ("suffix", "subtype"), [("ulaw", "ULAW"), ("al", "ALAW"), ("sln", "PCM_16"), ("gsm", "GSM610")]
)
def test_headerless_audio_is_read_only_if_its_suffix_states_the_coding(folder, suffix, subtype):
    path = folder.sound(f"a.{suffix}", CHIRP, format="RAW", subtype=subtype)
    with_header = folder.sound("a.wav", CHIRP, subtype=subtype)
    np.testing.assert_array_equal(read(path), read(with_header)[: len(CHIRP)])
    for name in ("b.raw", "b.wav"):
        unstated = folder.text(name, b"\xff\xfb" + Path(path).read_bytes())
        assert "headerless" in inspect_audio(unstated).problem
    np.testing.assert_array_equal(read(folder.sound("c.raw", CHIRP, format="WAV")), EXPECTED)


@pytest.mark.parametrize("kind", ["WAV", "AIFF", "W64", "RF64", "AU", "NIST"])
@pytest.mark.parametrize("written", [0, 4000])
def test_samples_past_a_stale_size_are_read(folder, kind, written):
    early = Path(folder.sound("early", CHIRP[:written], format=kind)).read_bytes()
    whole = Path(folder.sound("whole", CHIRP, format=kind)).read_bytes()
    np.testing.assert_array_equal(read(folder.text("a", early + whole[len(early) :])), EXPECTED)


def test_what_follows_the_samples_is_not_taken_for_more(folder):
    wav = Path(folder.sound("a.wav", CHIRP)).read_bytes()
    for trailer in (b"cue \x10\0\0\0" + bytes(16), b"TAG" + b"title" * 25, bytes(500)):
        np.testing.assert_array_equal(read(folder.text("b.wav", wav + trailer)), EXPECTED)
    assert "end to end" in inspect_audio(folder.text("b.wav", wav + wav)).problem
    mp3 = Path(folder.sound("a.mp3", seconds=9)).read_bytes()
    assert "true length" in inspect_audio(folder.text("b.mp3", mp3 + mp3)).problem
    oggs = [Path(folder.sound(name)).read_bytes() for name in ("a.ogg", "b.ogg")]
    assert "several Ogg streams" in inspect_audio(folder.text("c.ogg", b"".join(oggs))).problem


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_ogg_without_its_end_flag_is_whole(folder, subtype):
    path = folder.sound("a.ogg", CHIRP, subtype=subtype)
    content = Path(path).read_bytes()
    page = bytearray(content[content.rindex(b"OggS") :])
    page[5], page[22:26], checksum = 0, bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = checksum.to_bytes(4, "little")
    unflagged = folder.text("b.ogg", content[: -len(page)] + page)
    np.testing.assert_array_equal(read(unflagged), read(path))
    assert not inspect_audio(unflagged).problem


@pytest.mark.parametrize("subtype", ["PCM_16", "ALAW"])
def test_a_silent_channel_needs_no_choice_unless_it_speaks_later(folder, monkeypatch, subtype):
    monkeypatch.setattr(decoders, "BLOCK_SAMPLES", 8000)
    path = folder.sound("a.wav", np.column_stack([0 * CHIRP, CHIRP]), subtype=subtype)
    np.testing.assert_array_equal(read(path), read(path, channel="B"))
    assert not inspect_audio(path).channels_differ
    turns = np.column_stack([CHIRP * (TIMES < 2), CHIRP * (TIMES >= 2)])
    assert inspect_audio(folder.sound("b.wav", turns, subtype=subtype)).channels_differ


def test_fingerprints_tell_copies_from_files_that_share_a_jingle_or_silence(folder):
    silence, word, other = np.zeros(80000, np.int16), CHIRP[:800], CHIRP[800:1600]
    prints = set()
    for before, after in ((silence, silence), (CHIRP, silence[:0]), (CHIRP, silence[:999])):
        for spoken in (word, other):
            samples = np.concatenate([before, spoken, after])
            copies = [folder.sound(name, samples) for name in ("a.wav", "a.flac")]
            (fingerprint,) = {inspect_audio(path).fingerprint for path in copies}
            prints.add(fingerprint)
    assert len(prints) == 6
    for name, subtype in (("a.ogg", "VORBIS"), ("a.wav", "GSM610")):
        lossy = folder.sound(name, seconds=9, subtype=subtype)
        decoded = folder.sound("decoded.wav", read(lossy), subtype="FLOAT")
        assert inspect_audio(lossy).fingerprint == inspect_audio(decoded).fingerprint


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
