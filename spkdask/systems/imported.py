"""Embeddings that another toolkit made, scored with our back ends and norms."""

from collections.abc import Iterable
from typing import Annotated, ClassVar

from pydantic import Field

from spkdask.arrays import Arrays
from spkdask.errors import PROBLEMS_SHOWN, InputError, noting
from spkdask.hashing import digest, file_digest
from spkdask.systems.backend import BackendSystem
from spkdask.systems.base import File, Stage
from spkdask.systems.steps import Step
from spkdask.systems.vector_files import VectorFile, open_vectors


class Imported(BackendSystem):
    """Looks each recording up by its id in a Kaldi scp or ark file, or an npz."""

    hears_audio: ClassVar[bool] = False

    vectors: Annotated[str, File]
    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=0)] = 0  # there is no audio to copy

    def check(self) -> None:
        self._file()

    def require_ids(self, ids: Iterable[str]) -> None:
        """Raise InputError unless every id has a sound vector."""
        file = self._file()
        problems: list[str] = []
        for name in ids:
            with noting(problems):
                file.vector(name)
            if len(problems) >= PROBLEMS_SHOWN:
                raise InputError(*problems[: PROBLEMS_SHOWN - 1], "the other ids were not checked")
        if problems:
            raise InputError(*problems)

    def file_key(self, option: str) -> str:
        return digest(super().file_key(option), *map(file_digest, self._file().arks))

    def vector_steps(self) -> list[Step]:
        def look_up(heard: Arrays, state: Arrays) -> Arrays | None:
            vector = self._file().vector(bytes(heard["id"]).decode())
            return {"vector": vector[None]} if vector.any() else None

        return [Step("vectors", self.recipe(Stage.FEATURES), transform=look_up)]

    def _file(self) -> VectorFile:
        return open_vectors(self.local_file("vectors"))
