import json
import math
import pickle
import shutil

import numpy as np
import pytest
import soundfile

import spkdask
from spkdask.corpus.clips import Clip
from spkdask.effects import CLEAN, Chain, Effect, Recording, simulated_copies
from spkdask.frontend.level import rms, speech_level
from spkdask.job.conditions import find_training
from tests.effects.sounds import channel, decibels, echoes, found, gains, hiss, lag, saved

WHITE = {"snr": [10, 0], "sources": {"white": "white"}}


class Clipper(Effect):
    ceiling: float = 0.1
    drop: int = 0

    def apply(self, samples, sample_rate, rng):
        return np.clip(samples, -self.ceiling, self.ceiling, out=samples)[self.drop :]


spkdask.register_effect("clipper", Clipper)


@pytest.fixture
def rooms(tmp_path):
    for seed in range(3):
        saved(tmp_path / "rooms" / f"{seed}.wav", echoes(2000, seed))
    return tmp_path / "rooms"


def snr(noise, speech):
    return 20 * np.log10(speech_level(speech, sample_rate=8000) / rms(noise))


def problems(*arguments, **tables):
    with pytest.raises(spkdask.InputError) as caught:
        found(*arguments, **tables)
    return caught.value.problems


def test_channels_are_crossed_with_noises_on_the_sides_that_they_name():
    line = {"band": [300, 3400], "codec": "µ-law", "apply_to": "both"}
    conditions = found(noise=WHITE | {"apply_to": "enrol"}, channels={"line": line})
    assert [(each.channel, each.noise, each.snr, each.origin) for each in conditions] == [
        (name, *noise)
        for name in ("none", "line")
        for noise in [
            ("none", math.inf, "none"),
            ("white", 10, "generated"),
            ("white", 0, "generated"),
        ]
    ]
    assert conditions[0].test == conditions[0].enrol == conditions[1].test == CLEAN
    assert conditions[5].test == conditions[3].test == conditions[3].enrol
    assert conditions[5].enrol.effects == conditions[2].enrol.effects + conditions[3].test.effects
    assert [conditions[5].test.uses_id, conditions[5].enrol.uses_id] == [False, True]


def test_each_snr_is_that_of_the_speech_after_the_room(speech, rooms):
    channels = {"room": {"room": rooms}, "busy": {"room": rooms, "noise": "pink", "snr": -5}}
    heard = {
        (each.channel, each.snr): each.test(Recording(speech, 8000, id="a"))
        for each in found(noise=WHITE, channels=channels)
    }
    room, busy = heard["room", math.inf], heard["busy", math.inf]
    added = [heard["room", 0] - room, busy - room, heard["busy", 10] - busy]
    assert [snr(each, room) for each in added] == pytest.approx([0, -5, 10], abs=0.01)
    assert np.corrcoef(added[0], heard["none", 0] - speech)[0, 1] > 0.9999


def test_a_draw_follows_the_seed_and_the_id_but_not_the_names_of_files(speech, rooms, tmp_path):
    def heard(folder, seed=0):
        chain = found(seed=seed, channels={folder.name: {"room": folder}})[1].test
        return chain.key, [chain(Recording(speech, 8000, id=name)).tobytes() for name in "abcdefgh"]

    key, samples = heard(rooms)
    assert len(set(samples)) == 3
    moved = shutil.copytree(rooms, tmp_path / "moved")
    (moved / "0.wav").rename(moved / "9.wav")
    assert heard(moved) == (key, samples)
    other_key, other_samples = heard(rooms, seed=1)
    assert other_key != key
    assert other_samples != samples
    saved(moved / "9.wav", echoes(2000, 9))
    assert heard(moved)[0] != key


def test_a_talker_is_one_voice(speech, tmp_path):
    talkers = []
    for hertz in (500, 1500):
        tone = saved(tmp_path / f"{hertz}.wav", np.sin(2 * np.pi * hertz * np.arange(8000) / 8000))
        talkers.append(Clip("", "", str(tone), None, None, -1, 1, f"tone {hertz}"))
    chain = found(talkers=tuple(talkers), noise={"snr": 5, "sources": {"t": "talker"}})[1].test
    added = [chain(Recording(speech, 8000, id=name)) - speech for name in "abcdefgh"]
    heard = [gains(each, hiss(8000), 8000, [500, 1500]) > -30 for each in added]
    assert {tuple(each) for each in heard} == {(True, False), (False, True)}


def test_a_second_of_sound_in_minutes_of_silence_reaches_every_test(speech, tmp_path):
    path = saved(tmp_path / "door.flac", np.pad(hiss(8000), 8000 * 290), subtype="PCM_16")
    chain, sent = channel(noise=path, snr=5), speech[:8000]
    for name in range(12):
        added = chain(Recording(sent, 8000, id=str(name))) - sent
        assert snr(added, sent) == pytest.approx(5, abs=0.01)


def test_narrow_noise_and_rooms_need_upsampling_in_a_wideband_job(rooms, tmp_path):
    table = {"room": rooms, "noise": saved(tmp_path / "n.wav", hiss(8000)), "snr": 0}
    assert len(problems(rate=16000, channels={"one": table})) == 4
    sent = hiss(16000, 1)
    heard = channel(rate=16000, upsample=True, **table)(Recording(sent, 16000, upsample=True))
    assert gains(heard, sent, 16000, [5000]) < -40


def test_a_chain_survives_json_and_pickle(speech, rooms):
    own = {"kind": "clipper", "ceiling": 0.01}
    table = {"noise": rooms, "snr": 20, "microphone": rooms, "band": [0, 3000], "codec": "A-law"}
    chain = channel(room={"rt60": 0.3}, effects=own, **table)
    assert len(chain.clips) == 6
    for original in (chain, *simulated_copies(4, "channels", babble=hiss(900))):
        stored = Chain.from_json(json.loads(json.dumps(original.to_json(), allow_nan=False)))
        for copy in (stored, pickle.loads(pickle.dumps(original))):
            assert (copy, hash(copy), copy.key) == (original, hash(original), original.key)
            assert np.array_equal(copy(Recording(speech, 8000)), original(Recording(speech, 8000)))


def test_a_users_effect_leaves_the_recording_alone_and_must_keep_its_length(speech):
    recording = Recording(speech.copy(), 8000)
    assert channel(effects=[{"kind": "clipper", "ceiling": 2**-7}])(recording).max() == 2**-7
    assert np.array_equal(recording.samples, speech)
    with pytest.raises(spkdask.InputError, match="Clipper must return"):
        channel(effects=[{"kind": "clipper", "drop": 1}])(recording)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({}, "does nothing"),
        ({"codek": "gsm"}, "did you mean codec"),
        ({"room": {"rt6": 1}}, "did you mean rt60"),
        ({"room": {"rt60": 600}}, "less than or equal to 10"),
        ({"room": {"path": "a.wav", "rt60": 1}}, "or { rt60"),
        ({"band": [3400, 300]}, "[low, high]"),
        ({"band": [0.3, 3.4]}, "[low, high]"),
        ({"band": [50, 7000]}, "above the 4000 Hz"),
        ({"codec": "amr"}, "'gsm'"),
        ({"codec": "mp3", "kbps": 128}, "use 8, 16, 24"),
        ({"noise": "white"}, "go together"),
        ({"noise": "talker", "snr": 5}, "background speakers"),
        ({"effects": {"kind": "flanger"}}, "register_effect"),
        ({"effects": {"kind": "clipper", "cieling": 1}}, "did you mean ceiling"),
    ],
)
def test_a_bad_channel_is_named_with_its_remedy(table, words):
    (problem,) = problems(channels={"band": table})
    assert "channels.band" in problem
    assert words in problem


def test_every_bad_response_is_reported_at_once(rooms, tmp_path):
    saved(rooms / "a.wav", np.zeros(100))
    saved(rooms / "b.wav", hiss(5 * 8000))
    saved(rooms / "c.wav", np.stack([echoes(900), echoes(900, 1)], axis=1))
    (rooms / "d.wav").write_text("not audio")
    listed = problems(channels={"x": {"room": rooms, "microphone": tmp_path / "missing"}})
    expected = ["is silent", "does not die away", "channel = 0", "d.wav", "no such file"]
    for problem, words in zip(listed, expected, strict=True):
        assert words in problem


def test_training_copies_depend_on_the_samples_and_not_on_a_name_or_gain(speech):
    chains = simulated_copies(6, "channels", seed=3)
    copies = [chain(Recording(speech, 8000, id="a")) for chain in chains]
    assert len({copy.tobytes() for copy in copies}) == 6
    for chain, copy in zip(chains, copies, strict=True):
        assert not chain.uses_id
        np.testing.assert_allclose(chain(Recording(2 * speech, 8000, id="b")), 2 * copy, atol=1e-5)
    assert set(simulated_copies(3, "noise", seed=3)) < set(chains)
    assert lag(copies[2], speech) == 0


def test_recorded_training_material_takes_the_place_of_simulated(speech, tmp_path):
    hum = saved(tmp_path / "hum.wav", np.sin(2 * np.pi * 100 * np.arange(8000) / 8000))
    echo = saved(tmp_path / "echo.wav", np.r_[1, np.zeros(799), 0.5])
    material = found(find_training, training={"noise": hum, "rooms": echo})
    noisy, room = (chain(Recording(speech, 8000)) for chain in material.copies(2, "channels"))
    assert np.abs(np.corrcoef((noisy - speech)[:-80], (noisy - speech)[80:])[0, 1]) > 0.999
    expected = speech + 0.5 * np.pad(speech, (800, 0))[:-800]
    assert decibels(room - expected * room.std() / expected.std(), room) < -30
    assert not any(chain.clips for chain in material.simulated().copies(6, "channels"))


def test_training_material_that_the_job_tests_in_is_refused(rooms, tmp_path):
    street = saved(tmp_path / "street.wav", hiss(8000), subtype="PCM_16")
    training = {
        "noise": saved(
            tmp_path / "road.flac", soundfile.read(street, dtype="int16")[0], 8000, "PCM_16"
        ),
        "rooms": shutil.copy(rooms / "1.wav", tmp_path / "hall.wav"),
    }
    tested = {"noise": {"snr": 0, "sources": {"s": street}}, "channels": {"r": {"room": rooms}}}
    noise, room = problems(find_training, training=training, **tested)
    assert f"road.flac: has the same audio as {street}" in noise
    assert f"hall.wav: has the same audio as {rooms / '1.wav'}" in room
