"""Keys and random streams that depend on names and content, never on position or process."""

import hashlib
import json

import numpy as np


def digest(*parts: object) -> str:
    """A 96-bit hexadecimal key for JSON-like values."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def random_stream(seed: int, *names: object) -> np.random.Generator:
    """The generator that belongs to `names` under a job's seed."""
    return np.random.default_rng(int(digest(seed, *names), 16))
