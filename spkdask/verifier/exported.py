"""The fixed part of an exported model: a saved system, and how its claims are decided."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, StrictBool, ValidationError

from spkdask.arrays import Arrays
from spkdask.errors import InputError
from spkdask.systems.saving import read_saved
from spkdask.systems.trained import Trained
from spkdask.verifier.decision import Thresholds


class Policy(BaseModel):
    """What the verifier adds to `model.json`."""

    thresholds: dict[str, Thresholds]
    """For all tests under "", and for each `System.setting` that the run had enough of."""
    like_run: StrictBool = False
    """Whether the user said that callers are like the run's trials."""

    def for_tests(self, setting: str = "") -> Thresholds:
        return self.thresholds.get(setting) or self.thresholds[""]


class Exported(NamedTuple):
    kind: str
    trained: Trained
    probes: list[Arrays]
    policy: Policy


def read_exported(folder: Path) -> Exported:
    trained, probes, settings = read_saved(folder)
    if "thresholds" not in settings:
        raise InputError(f"{folder}: has no calibration; run a job with it, and export that")
    try:
        return Exported(settings["kind"], trained, probes, Policy.model_validate(settings))
    except ValidationError as error:
        raise InputError(f"{folder}: is damaged ({error}); restore it from a copy") from None
