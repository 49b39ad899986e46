"""A pretrained speaker network, checked, made fast and loaded once in each process."""

from contextlib import suppress
from threading import Lock
from typing import Any, Literal

import numpy as np
from cachetools import LRUCache

from spkdask.arrays import Array, Floats
from spkdask.errors import InputError
from spkdask.frontend.filterbank import BANDS
from spkdask.hashing import file_digest
from spkdask.systems.embedding import runtime
from spkdask.systems.embedding.probes import probe_features

Precision = Literal["int8", "float32"]

LONGEST_FRAMES = 6000  # the network's memory grows with its input, so longer ones go in pieces
CHECKING_PROBES = 2  # a woman and a man; the other probes measure the layers' ranges
SAME, CLOSE = 0.01, 0.2  # how far a rewrite may move a vector, as a share of the way between them

EXPECTED = (
    "give an ONNX speaker network from WeSpeaker or 3D-Speaker, which takes filterbank features "
    f"(batch, frames, {BANDS}) for any number of frames and gives (batch, dimensions)"
)

_loaded: LRUCache = LRUCache(4)
_loading = Lock()


class Network:
    """`embed` gives the last layer's output before any rectifier, which would zero half of it."""

    def __init__(self, path: str, precision: Precision | None) -> None:
        """Without a `precision`, the network is only checked, and runs as it was exported."""
        runtime.onnxruntime()
        from spkdask.systems.embedding.graph import Graph

        try:
            graph = Graph(path)
            self._input = graph.input.name
            rectifier = graph.maker(graph.output, "Relu")
            self.rectified = rectifier is not None
            graph.output = rectifier.inputs[0] if rectifier else graph.output
            self._session = runtime.session(graph.serialised(), gpu=True)
            checks = probe_features()[:CHECKING_PROBES]
            expected = np.array([self._run(self._session, features) for features in checks])
        except Exception as error:  # neither library's errors have a common class
            reason = " ".join(str(error).split())
            raise InputError(f"{path}: cannot be run ({reason}); {EXPECTED}") from None
        if expected.ndim != 2 or expected.shape[1] < 2 or not np.isfinite(expected).all():
            raise InputError(f"{path}: does not give one finite vector a recording; {EXPECTED}")
        self.precision: Precision = "float32"
        if precision and self._session.get_providers() == [runtime.CPU_PROVIDER]:
            self._speed_up(graph, precision, expected)

    def embed(self, features: Floats) -> Floats:
        """One vector for log mel `features` (frames, BANDS). Their means are removed here."""
        pieces = np.array_split(features, -(-len(features) // LONGEST_FRAMES))
        return np.mean([self._run(self._session, piece) for piece in pieces], axis=0)

    def _run(self, session: Any, features: Floats) -> Floats:
        return np.squeeze(self._outputs(session, features)[0])

    def _outputs(self, session: Any, features: Floats) -> list[Array]:
        return session.run(None, {self._input: (features - features.mean(axis=0))[None]})

    def _speed_up(self, graph: Any, precision: Precision, expected: Array) -> None:
        """Keep each rewrite only if, on this machine, it still gives what the original does."""
        from spkdask.systems.embedding.masks import mask_by_segment
        from spkdask.systems.embedding.quantise import quantise

        def probe(model: bytes) -> Any:
            session = runtime.session(model)
            return (self._outputs(session, each) for each in probe_features()[CHECKING_PROBES:])

        def adopted(tolerance: float) -> bool:
            session = runtime.session(graph.serialised())
            found = [self._run(session, each) for each in probe_features()[:CHECKING_PROBES]]
            moved = np.linalg.norm(found - expected, axis=1).max()
            if close := moved <= tolerance * np.linalg.norm(expected[0] - expected[1]):
                self._session = session
            return bool(close)

        with suppress(Exception):  # an architecture that the rewrites do not fit runs as it is
            if mask_by_segment(graph) and not adopted(SAME):
                return
            if precision == "int8":
                quantise(graph, probe)
                self.precision = "int8" if adopted(CLOSE) else "float32"


def load_network(path: str, precision: Precision | None) -> Network:
    key = file_digest(path), precision
    with _loading:
        if key not in _loaded:
            _loaded[key] = Network(path, precision)
        return _loaded[key]
