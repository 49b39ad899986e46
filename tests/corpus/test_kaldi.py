import pytest

from spkdask.corpus.pipes import parse_recording


@pytest.mark.parametrize(
    ("text", "path", "channel"),
    [
        ("my audio/a.wav", "my audio/a.wav", -1),
        ("/tools/sph2pipe -f wav -p -c 2 /a.sph |", "/a.sph", 1),
        ("flac -c -d -s 'my audio/a.flac' |", "my audio/a.flac", -1),
        ("sox a.mp3 -r 8000 -b 16 -c 1 -t wav - |", "a.mp3", -1),
        ("sox a.wav -t wav - remix 2 rate 8k |", "a.wav", 1),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le -|", "a.m4a", -1),
        ("ffmpeg -i a.wav -map_channel 0.0.1 -f wav pipe:1 |", "a.wav", 1),
        ('ffmpeg -i a.wav -af "pan=mono|c0=c0" -f wav - |', "a.wav", 0),
        ("sph2pipe -f wav -c 1 a.sph | sox -t wav - -r 8000 -t wav - |", "a.sph", 0),
    ],
)
def test_usual_pipes_give_their_file_and_channel(text, path, channel):
    assert parse_recording(text)[:2] == (path, channel)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("wav-reverberate a.wav - |", "wav-reverberate"),
        ("flac -cd a.flac | gzip |", "gzip"),
        ("sox a.wav -t wav - speed 0.9 |", "speed"),
        ("sox a.wav -t wav - remix 1,2 |", "remix 1,2"),
        ("sox -m a.wav b.wav -t wav - |", "-m"),
        ("sph2pipe -t 1:2 a.sph |", "-t"),
        ("ffmpeg -ss 3 -i a.wav -f wav - |", "-ss"),
        ("flac -cd $ROOT/a.flac |", "ROOT"),
        ("flac -cd a.flac; true |", ";"),
        ("sox a.wav -t gsm - | sox -t gsm - -t wav - |", r"-t gsm.*\[channels\]"),
        ("sox a.wav --encoding=u-law -t wav - |", "u-law"),
        ("sox a.wav -b8 -t wav - |", "-b 8"),
        ("sox --rate 7200 a.wav -r 8000 -t wav - |", "input as '-r 7200'"),
        ("sox -t raw a.pcm -t wav - |", "raw"),
        ("sph2pipe -f wav -u a.sph |", "-u"),
        ("ffmpeg -i a.wav -f mp3 - | ffmpeg -i - -f wav - |", "mp3"),
        ("ffmpeg -i a.wav -c:a pcm_alaw -f wav - |", "pcm_alaw"),
        ("ffmpeg -ar 7200 -i a.wav -f wav - |", "7200"),
        ("audio.ark:120", "archive"),
    ],
)
def test_pipes_that_do_more_are_refused_by_name(text, named):
    with pytest.raises(ValueError, match=named):
        parse_recording(text)


@pytest.fixture
def recipe(folder):
    folder.sound("audio/call.sph", seconds=4, channels=2, format="NIST")
    folder.sound("audio/1.flac")
    folder.sound("audio/2.flac")
    pipe = "sph2pipe -f wav -p -c {} audio/call.sph |"
    files = {
        "enrol/wav.scp": f"\ufeffcall-A {pipe.format(1)}\r\n\r\ncall-B\t{pipe.format(2)}\r\n",
        "enrol/segments": "a1 call-A 0 1.5\na2 call-A 1.5 -1\nb1 call-B 0.0 4.01\n",
        "enrol/utt2spk": "a1 ann\na2 ann\nb1 bob\n",
        "enrol/spk2gender": "ann f\nbob M\n",
        "test/wav.scp": "t1 flac -cds audio/1.flac |\nt2 audio/2.flac\n",
        "test/utt2spk": "t1 ann\nt2 bob\n",
    }
    for name, text in files.items():
        folder.text(f"data/{name}", text)
    return folder


def test_data_directories_give_segments_channels_and_genders(recipe):
    rows = recipe.load(enrol="data/enrol", test="data/test").utterances
    assert rows[["id", "speaker", "gender", "channel", "seconds"]].to_numpy().tolist() == [
        ["a1", "ann", "f", 0, 1.5],
        ["a2", "ann", "f", 0, 2.5],
        ["b1", "bob", "m", 1, 4],
        ["t1", "ann", "f", -1, 1],
        ["t2", "bob", "m", -1, 1],
    ]


@pytest.mark.parametrize("enrol", [None, "data/test"])
def test_trials_between_utterances_enrol_each_alone(recipe, enrol):
    recipe.text("trials", "t1 t2 nontarget\n")
    rows = recipe.load(enrol=enrol, test="data/test", trials="trials").utterances
    assert rows.loc[rows["role"] == "enrol", ["model", "speaker"]].to_numpy().tolist() == [
        ["t1", "ann"]
    ]


def test_a_pipe_that_narrows_the_band_is_refused(recipe):
    pipe = "sox audio/1.flac -r 4k -t wav - | sox - -t wav - rate 8000 |"
    recipe.text("data/test/wav.scp", f"t1 {pipe}\nt2 sox audio/2.flac -r 8000 -t wav - |\n")
    (problem,) = recipe.problems(enrol="data/enrol", test="data/test")
    assert "1.flac to 4000 Hz" in problem


def test_every_inconsistency_is_reported_and_no_command_is_run(recipe):
    mark = recipe.path / "ran"
    recipe.text("data/test/wav.scp", f"t1 audio/1.flac\nt2 touch {mark} |\nt1 b.wav\nt3 c.wav\n")
    recipe.text("data/enrol/segments", "a1 call-A 0 1.5\nb1 call-C 0 1\n")
    assert [
        text.split(";")[0] for text in recipe.problems(enrol="data/enrol", test="data/test")
    ] == [
        "data/enrol/segments, line 2: the recording 'call-C' is not in wav.scp",
        "data/enrol/utt2spk, line 2: 'a2' has no audio",
        "data/test/wav.scp, line 2: the pipe runs 'touch', not one of "
        "sph2pipe, flac, sox, ffmpeg, cat",
        "data/test/wav.scp, line 3: 't1' is also at data/test/wav.scp, line 1",
        "data/test/wav.scp, line 4: 't3' is not in utt2spk",
    ]
    assert not mark.exists()
