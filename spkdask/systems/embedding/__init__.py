"""Pretrained speaker networks, through ONNX Runtime."""

from spkdask.systems.embedding.system import Embedding, NetworkSystem

__all__ = ["Embedding", "NetworkSystem"]
