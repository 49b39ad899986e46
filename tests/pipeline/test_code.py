"""Whatever is edited, a run into an old folder gives what a run into a new one gives."""

import importlib
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import spkdask
from spkdask.pipeline.code import UserCode
from spkdask.systems.atbc import Atbc
from spkdask.systems.gmm import GmmMfcc

CELL = """
import dataclasses, functools
import numba
import numpy as np
from spkdask.systems import System

TUPLE, NUMBER, ARRAY, SET = (1, 2), np.float32(3), np.array([4.0]), {"a", "b", "c"}

@functools.cache
def cached(): return 5

@numba.njit
def compiled(): return 6

def decorated(method):
    def wrapper(*arguments): return method(*arguments) + 7
    return wrapper

@dataclasses.dataclass
class Helper:
    gain: float = 8
    def apply(self): return self.gain * 9

class Mixin:
    def mixed(self): return 10

class Mine(Mixin, System):
    learn_seconds = 11
    @functools.cached_property
    def remembered(self): return 12
    @decorated
    def score(self, *arguments):
        import outside_helper
        return TUPLE, NUMBER, ARRAY, SET, cached(), compiled(), Helper().apply(), {"x", "y"}, 13
"""
EDITS = ["(1,", "(3)", "[4.", "n 5", "n 6", "+ 7", "= 8", "* 9", "n 10", "= 11", "n 12", ", 13"]
_cells = count()


@pytest.fixture
def modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "outside_helper.py").write_text("import deeper_helper\nGAIN = deeper_helper.GAIN\n")
    (tmp_path / "deeper_helper.py").write_text("GAIN = 2\n")
    importlib.invalidate_caches()
    yield tmp_path
    for name in ("outside_helper", "deeper_helper"):
        sys.modules.pop(name, None)


def key_of(source, folder):
    """As a notebook defines a class: in `__main__`, with source that belongs to no module."""
    (path := folder / f"cell {next(_cells)}").write_text(source)
    exec(compile(source, path, "exec"), space := {"__name__": "__main__"})
    return UserCode(space["Mine"]).key


@pytest.mark.parametrize("edit", EDITS)
def test_every_kind_of_edit_changes_the_key(edit, modules):
    assert CELL.count(edit) == 1
    assert key_of(CELL, modules) == key_of(CELL, modules)
    edited = edit.translate(str.maketrans("123456789", "234567891"))
    assert key_of(CELL.replace(edit, edited), modules) != key_of(CELL, modules)


def test_an_edit_to_an_import_of_an_import_changes_the_key(modules):
    before = key_of(CELL, modules)
    (modules / "deeper_helper.py").write_text("GAIN = 3\n")
    assert key_of(CELL, modules) != before


def test_code_that_cannot_be_followed_is_never_taken_for_unchanged(modules):
    source = CELL.replace(", 13", ", eval('13')")
    assert key_of(source, modules) != key_of(source, modules)


def printed(code, folder, **environment):
    (script := folder / "script.py").write_text(code)
    return subprocess.check_output([sys.executable, script], env=os.environ | environment)


def test_the_key_is_the_same_in_every_process(modules):
    code = f"{CELL}\nfrom spkdask.pipeline.code import UserCode\nprint(UserCode(Mine).key)"
    assert len({printed(code, modules, PYTHONHASHSEED=seed) for seed in "12"}) == 1


def test_an_edit_to_spkdask_itself_changes_every_key(tmp_path):
    from spkdask.pipeline.code import STORE_CODE

    copy = shutil.copytree(Path(spkdask.__file__).parent, tmp_path / "spkdask")
    code = "from spkdask.pipeline.code import STORE_CODE\nprint(STORE_CODE, end='')"
    assert printed(code, tmp_path).decode() == STORE_CODE
    with (copy / "systems/cepstral.py").open("a") as source:
        source.write("mfcc = plp\n")
    assert printed(code, tmp_path).decode() != STORE_CODE


def test_workers_that_outlive_an_edit_run_the_new_code(experiment, modules, local_cluster):
    class Mine(Atbc):
        def score(self, *arguments):
            import outside_helper

            return super().score(*arguments) * outside_helper.GAIN

    local_cluster.run(lambda path: sys.path.append(path), str(modules))
    spkdask.register_system("mine", Mine)
    experiment.job["systems"] = {"mine": {"norm": "none"}}
    doubled = experiment.run()
    experiment.run()
    assert experiment.stages_run() == set()
    (modules / "deeper_helper.py").write_text("GAIN = 4.0\n")
    np.testing.assert_allclose(experiment.run().score, 2 * doubled.score, atol=1e-6)


def test_a_subclass_never_shares_its_parents_key(experiment):
    class Encoded(GmmMfcc):
        def encode(self, features, dictionary):
            return {"frames": features["frames"][:, :2]}

    class Helped(Atbc):
        def _unit_frames(self, features, which):
            return super()._unit_frames(features, which)[:, ::-1].copy() ** 3

    spkdask.register_system("encoded", Encoded)
    spkdask.register_system("helped", Helped)
    parents = {key: experiment.job["systems"][key] for key in ("gmm-mfcc", "atbc")}
    experiment.job["systems"] = {"encoded": parents["gmm-mfcc"], "helped": {}} | parents
    together = experiment.run()
    experiment.job["systems"] = parents
    alone = experiment.run(experiment.folder / "alone")
    np.testing.assert_allclose(together.score[2:], alone.score, atol=1e-5)
    assert (abs(together.score.values[:2] - alone.score.values).max(axis=(1, 2, 3)) > 0.1).all()


def test_a_system_cannot_edit_the_models_that_later_tasks_share(experiment):
    class Editing(Atbc):
        def score(self, test, models, state, rivals):
            models[-1].arrays["direction"] *= 2
            return super().score(test, models, state, rivals)

    spkdask.register_system("editing", Editing)
    experiment.job["systems"] = {"editing": {}}
    with pytest.raises(ValueError, match="read-only"):
        experiment.run()
