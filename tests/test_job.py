import json
import math
import sys

import pytest

from spkdask import InputError
from spkdask.job import load_job

CORPUS = '[corpus]\nmanifest = "lists/corpus.csv"\n'


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, *overrides, encoding="utf-8"):
        (tmp_path / "job.toml").write_text(text, encoding=encoding)
        return load_job(tmp_path / "job.toml", overrides)

    return write_and_load


def test_paths_start_at_the_jobs_folder_and_built_in_noises_stay_names(load, tmp_path):
    noise = '[noise]\nsnr = 5\nsources = { a = "White", b = "noise/b.ogg" }\n'
    settings = load(CORPUS + noise + "[systems.atbc]", encoding="utf-8-sig").settings
    assert settings.corpus.manifest == str(tmp_path / "lists/corpus.csv")
    assert [source.path for source in settings.noise.sources.values()] == [
        "white",
        str(tmp_path / "noise/b.ogg"),
    ]
    assert settings.noise.snr == [5]


def test_lists_expand_into_labelled_systems(load):
    job = load(f"seed = 7\n{CORPUS}[systems.atbc]\nrho = [3, inf]\n[systems.b]\nkind = 'maxpool'\n"
               "atoms = [8]\ncoding = ['joint', 'separate']")  # fmt: skip
    assert list(job.systems) == [
        "atbc/rho=3",
        "atbc/rho=inf",
        "b/atoms=8,coding=joint",
        "b/atoms=8,coding=separate",
    ]
    assert job.systems["atbc/rho=inf"].rho == math.inf
    assert {system.seed for system in job.systems.values()} == {7}


def test_the_recorded_job_loads_as_the_same_job(load):
    job = load(f"{CORPUS}[systems.atbc]\nrho = inf\n[systems.maxpool]\n[systems.robust]")
    assert load_job(json.loads(job.to_json())) == job


def test_overrides_take_toml_values_bare_words_and_quoted_keys(load):
    overrides = "systems.atbc.rho=3", "systems.atbc.norm=s", 'systems."a.b".kind=maxpool', "seed=2"
    job = load(CORPUS + "[systems.atbc]", *overrides)
    assert (job.systems["atbc"].rho, job.systems["atbc"].norm, job.settings.seed) == (3, "s", 2)
    assert job.kinds["a.b"] == "maxpool"


def test_every_problem_is_named_at_once(load):
    with pytest.raises(InputError) as raised:
        load(
            f"sed = 1\n{CORPUS}trails = 't'\n[noise]\nsnr = [nan]\nsources.a = {{ file = 'a' }}\n"
            "[systems.atbc]\nrhoo = 3\npenalty = -1\nseed = 1\n[systems.maxpool]\natoms = true\n"
            "[systems.gmm-mfcc]\ncomponents = 100000\n[systems.absent]"
        )
    for words in [
        "sed: unknown key; did you mean seed?",
        "corpus.trails: unknown key; did you mean trials?",
        "noise.snr = [nan]",
        "noise.sources.a.file: unknown key; use one of path, channel",
        "systems.atbc.rhoo: unknown key; did you mean rho?",
        "systems.atbc.penalty = -1",
        "systems.atbc.seed: holds for the whole job",
        "systems.maxpool.atoms = True",
        "systems.gmm-mfcc.components = 100000",
        "no kind of system called 'absent'",
    ]:
        assert words in str(raised.value)
    assert all("job.toml: " in problem for problem in raised.value.problems)


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (CORPUS, {}, "names no system"),
        ("[systems.atbc]", {}, "corpus: is missing"),
        (CORPUS + "[systems.atbc]\nrho = 3,5", {}, "line 4"),
        (CORPUS + "[systems.atbc]", {"encoding": "utf-16"}, "save it as UTF-8"),
        (CORPUS + "[systems.atbc]\nrho = []", {}, "0 systems"),
        (CORPUS + "[systems.atbc]\nrho = [3, 3]", {}, "atbc/rho=3 twice"),
        ('systems = ["atbc"]\n' + CORPUS, {}, "a table of its own"),
    ],
)
def test_a_faulty_job_names_its_cause(load, text, options, words):
    with pytest.raises(InputError, match=words):
        load(text, **options)


def test_an_installed_package_can_add_a_kind(load, tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text(
        "from spkdask.systems.atbc import Atbc\nclass Binary(Atbc):\n    flavour: int = 4\n"
    )
    (about := tmp_path / "plugin-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[spkdask.systems]\nbinary = plugin:Binary\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    assert load(CORPUS + "[systems.binary]").systems["binary"].flavour == 4
