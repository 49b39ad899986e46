"""Speaker verification systems: one file for each kind, behind one small protocol."""

from spkdask.systems.base import File, Model, Stage, System
from spkdask.systems.registry import register_system
from spkdask.systems.steps import Step, Utterance
from spkdask.systems.vectors import VectorSystem

__all__ = [
    "File",
    "Model",
    "Stage",
    "Step",
    "System",
    "Utterance",
    "VectorSystem",
    "register_system",
]
