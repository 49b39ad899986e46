import numpy as np
import pytest
import soundfile

from spkdask.corpus import CorpusSpec, load_corpus
from spkdask.errors import InputError
from spkdask.hashing import random_stream


class Folder:
    """A scratch folder in which a test builds a corpus."""

    def __init__(self, path):
        self.path = path

    def _new(self, name):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def text(self, name, content):
        self._new(name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(self.path / name)

    def sound(self, name, samples=None, *, seconds=1, rate=8000, channels=1, **options):
        """Write `samples`, or noise that no file of another name has."""
        if samples is None:
            shape = round(seconds * rate), channels
            samples = random_stream(0, name).integers(-9000, 9000, shape, np.int16)
        soundfile.write(self._new(name), samples, rate, **options)
        return str(self.path / name)

    def load(self, **spec):
        return load_corpus(CorpusSpec(**spec).resolved(str(self.path)), sample_rate=8000)

    def problems(self, **spec):
        with pytest.raises(InputError) as caught:
            self.load(**spec)
        return [problem.replace(f"{self.path}/", "") for problem in caught.value.problems]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
