"""Speaker verification systems: one file for each kind, behind one small protocol."""

from spkdask.systems.base import Model, Stage, System, Utterance
from spkdask.systems.registry import register_system

__all__ = ["Model", "Stage", "System", "Utterance", "register_system"]
