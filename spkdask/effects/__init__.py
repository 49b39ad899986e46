"""What happens to speech before a system hears it, in tests, in enrolment and in training."""

from spkdask.effects.base import Effect, Recording
from spkdask.effects.chain import CLEAN, Chain, Condition
from spkdask.effects.codecs import Codec
from spkdask.effects.filters import Band, Microphone, Response, Room, SimulatedRoom
from spkdask.effects.noises import AddedNoise, Noise
from spkdask.effects.registry import register_effect
from spkdask.effects.training import CopyKind, TrainingMaterial, copy_recipes, simulated_copies

__all__ = [
    "CLEAN",
    "AddedNoise",
    "Band",
    "Chain",
    "Codec",
    "Condition",
    "CopyKind",
    "Effect",
    "Microphone",
    "Noise",
    "Recording",
    "Response",
    "Room",
    "SimulatedRoom",
    "TrainingMaterial",
    "copy_recipes",
    "register_effect",
    "simulated_copies",
]
