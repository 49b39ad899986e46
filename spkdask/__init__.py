"""Noise-robust speaker verification by sparse coding.

Each name is imported when it is first used, so that importing the package costs nothing.
"""

from typing import TYPE_CHECKING

from spkdask.errors import InputError, RunError
from spkdask.lazy import lazy_names

if TYPE_CHECKING:
    from spkdask.effects import register_effect
    from spkdask.explore import Run, open_results, open_run
    from spkdask.job import load_job
    from spkdask.pipeline.running import cancel, check, dry_run, run, status, submit
    from spkdask.systems import register_system
    from spkdask.systems.fitting import fit
    from spkdask.systems.saving import load, save
    from spkdask.verifier import Verifier
    from spkdask.verifier.exporting import export

__version__ = "0.2.0"

__all__ = [
    "InputError",
    "Run",
    "RunError",
    "Verifier",
    "cancel",
    "check",
    "dry_run",
    "export",
    "fit",
    "load",
    "load_job",
    "open_results",
    "open_run",
    "register_effect",
    "register_system",
    "run",
    "save",
    "status",
    "submit",
]

_HOMES = {
    "effects": ("register_effect",),
    "explore": ("Run", "open_results", "open_run"),
    "job": ("load_job",),
    "pipeline.running": ("cancel", "check", "dry_run", "run", "status", "submit"),
    "systems": ("register_system",),
    "systems.fitting": ("fit",),
    "systems.saving": ("load", "save"),
    "verifier": ("Verifier",),
    "verifier.exporting": ("export",),
}

__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
