"""Digests of code: spkdask's own, and whatever a user's class can reach.

They are part of every key in the store, so no edit can leave stale work there.
"""

import ast
import inspect
import sys
import textwrap
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

from spkdask.hashing import digest, file_digest

NUMERIC_LIBRARIES = ("numpy", "scipy", "numba", "soundfile", "soxr", "scikit-learn", "pandas")
KNOWN = {"spkdask", "sklearn", "pydantic", "pydantic_core", *NUMERIC_LIBRARIES}
KNOWN |= sys.stdlib_module_names
UNTRACEABLE = {"eval", "exec", "globals", "__import__", "import_module"}
DOES_NO_TASK = ("cli", "evaluation", "explore", "verifier")


def _folder_digest(folder: Path, *, without: Iterable[str] = ()) -> str:
    paths = [folder] if folder.is_file() else sorted(folder.rglob("*"))
    names = {path: path.relative_to(folder).as_posix() for path in paths}
    sources = (path for path in paths if path.suffix in (".py", ".so", ".pyd"))
    skipped = tuple(without)
    return digest([(names[p], file_digest(p)) for p in sources if not names[p].startswith(skipped)])


# Taken at import, so that they are of the code that this process runs.
OWN_CODE = _folder_digest(Path(__file__).parents[1])
TASK_CODE = _folder_digest(Path(__file__).parents[1], without=DOES_NO_TASK)
STORE_CODE = digest(TASK_CODE, [version(name) for name in NUMERIC_LIBRARIES])


class UserCode:
    """The source and the values that a class reaches, outside spkdask and its libraries."""

    def __init__(self, kind: type) -> None:
        self.modules: dict[str, str] = {}
        """A digest of each module's source, which a worker that imports it must share."""
        self._seen: dict[int, object] = {}
        try:
            self.key = digest(self._value(kind), self.modules)
        except (OSError, TypeError, SyntaxError, RecursionError):
            self.key = uuid.uuid4().hex  # nothing says that it is unchanged, so compute again
        self._seen.clear()

    def _value(self, value: object) -> object:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [repr(value.dtype), value.shape, digest(value.tobytes().hex())]
        if type(value) in (tuple, list):
            return list(map(self._value, value))  # type: ignore[call-overload]
        if isinstance(value, set | frozenset):  # whose order differs between processes
            return sorted(digest(self._value(each)) for each in value)
        if type(value) is dict:
            return [[self._value(key), self._value(each)] for key, each in value.items()]
        if id(value) in self._seen:
            return getattr(value, "__name__", list(self._seen).index(id(value)))
        self._seen[id(value)] = value
        return digest(self._value(self._parts(value)))

    def _parts(self, value: object) -> object:
        if isinstance(value, ModuleType):
            return [value.__name__, _members(value) if self._is_own(value.__name__) else None]
        if isinstance(value, type):
            if self._is_own(value.__module__):
                return [value.__qualname__, value.__bases__, _members(value)]
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return self._function(value)
        for wrapped in ("py_func", "__wrapped__", "fget"):  # Numba, functools and property
            if hasattr(value, wrapped):
                return [type(value), getattr(value, wrapped)]
        if isinstance(value, cached_property):
            return value.func
        reduced = value.__reduce_ex__(4)  # raises TypeError for what cannot be copied
        if isinstance(reduced, str):
            return reduced
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _function(self, function: FunctionType) -> object:
        code, space = function.__code__, function.__globals__
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        if not self._is_own(space.get("__name__", "__main__")):
            return [function.__module__, code.co_qualname, closure]  # it may wrap a user's
        names = sorted(set(_names_in(code)))
        if UNTRACEABLE.intersection(names):
            raise TypeError("it chooses code as it runs")
        lines = inspect.getsource(code)
        with suppress(SyntaxError):  # a lambda's line may be part of a longer statement
            self._add_imports(f"if True:\n{textwrap.indent(lines, ' ')}", space.get("__package__"))
        used = {name: space[name] for name in names if name in space}
        return [
            lines,
            function.__defaults__,
            function.__kwdefaults__,
            closure,
            used,
            vars(function),
        ]

    def _is_own(self, module: str) -> bool:
        """Whether to look inside a module. Either way, its source is noted."""
        if module.partition(".")[0] in KNOWN:
            return False
        if (path := source_of(module)) is None:
            return True
        if is_installed(path):
            package = module.partition(".")[0]
            self.modules[package] = self.modules.get(package) or source_digest(package)
            return False
        if module not in self.modules:
            self.modules[module] = source_digest(module)
            if path.suffix == ".py":
                package = module if path.stem == "__init__" else module.rpartition(".")[0]
                self._add_imports(path.read_bytes(), package)
        return True

    def _add_imports(self, source: str | bytes, package: str | None) -> None:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{alias.name}" for alias in node.names]
            else:
                continue
            for parts in (name.split(".") for name in names):
                all(self._is_own(".".join(parts[: at + 1])) for at in range(len(parts)))


def source_of(module: str) -> Path | None:
    """The file that importing `module` reads; None for a script's, a notebook's or no module."""
    with suppress(ImportError, ValueError, AttributeError):
        if module != "__main__" and (spec := find_spec(module)) and spec.has_location:
            return Path(str(spec.origin))
    return None


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"}.intersection(path.parts))


def source_digest(module: str) -> str:
    """Of a module's file or, for an installed package, all its files; empty if there is none."""
    if (path := source_of(module)) is None:
        return ""
    return _folder_digest(path.parent if is_installed(path) and path.stem == "__init__" else path)


def _members(owner: object) -> dict[str, object]:
    """What its author wrote, without what Python, pydantic and dataclasses have added."""

    def is_written(name: str, member: object) -> bool:
        if isinstance(member, FunctionType):
            return inspect.unwrap(member).__code__.co_filename != "<string>"
        if name == "__private_attributes__":
            return True
        return not name.startswith(("__", "_abc_")) and not inspect.ismemberdescriptor(member)

    return {name: member for name, member in vars(owner).items() if is_written(name, member)}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
