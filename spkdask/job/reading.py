"""From a TOML file, or the same tables in Python, to a checked `Job`."""

import copy
import difflib
import itertools
import json
import math
import os
import tomllib
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from spkdask.corpus.lists import open_list
from spkdask.corpus.paths import parent, resolve_path
from spkdask.errors import InputError
from spkdask.job.schema import NARROWEST_RATE, Job, Settings
from spkdask.systems import System
from spkdask.systems.base import JOB_WIDE_OPTIONS
from spkdask.systems.registry import kind_of, system_class
from spkdask.systems.saving import saved_system

JobSource = Job | Mapping[str, Any] | str | os.PathLike[str]
Tables = dict[str, Any]
Schema = TypeVar("Schema", bound=BaseModel)

MAX_SYSTEMS = 1000
MAX_LINES = 100_000


def load_job(source: JobSource, overrides: Sequence[str] = ()) -> Job:
    """Read a job, raising one InputError that names every unknown key and bad value.

    Each override is `KEY=VALUE`, as in `systems.atbc.rho=[3, 50]`.
    """
    if isinstance(source, Job):
        if not overrides:
            return source
        return replace(load_job(json.loads(source.to_json()), overrides), file=source.file)
    if isinstance(source, Mapping):
        name, base, tables = "the job", ".", copy.deepcopy(dict(source))
    else:
        name = os.fspath(source)
        base, tables = parent(resolve_path(".", name)), read_toml(name)
    for override in overrides:
        _override(tables, override)
    problems: list[str] = []
    described = tables.pop("systems", {})
    settings = validated(Settings, _with_text_paths(tables), problems)
    trained = _read_trained(described, base, problems)
    rates = [settings and settings.sample_rate, *(each.sample_rate for _, each in trained.values())]
    rate = next(filter(None, rates), None)
    shared = {
        "seed": settings.axes["seed"][0] if settings else 0,
        "sample_rate": rate or NARROWEST_RATE,
    }
    systems, kinds = _read_systems(described, trained, shared, base, problems)
    outside = settings.scores if settings else tables.get("scores", ())
    if not described and not outside:
        problems.append("names no system; add a table such as [systems.robust]")
    if settings:
        problems += [f"scores.{x}: is also a system; rename one" for x in outside if x in systems]
    if problems or not settings:
        raise InputError(*(f"{name}: {problem}" for problem in dict.fromkeys(problems)))
    if not any(system.preferred_rate for system in systems.values()):
        rate = rate or NARROWEST_RATE
    return Job(
        settings.resolved(base).model_copy(update={"sample_rate": rate}),
        systems,
        kinds,
        {label: folder for label, (folder, _) in trained.items()},
        "" if isinstance(source, Mapping) else resolve_path(".", name),
    )


def read_toml(path: str) -> Tables:
    try:
        with open_list(path, max_lines=MAX_LINES) as text:
            return tomllib.loads(text.read())
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: is not valid TOML: {error}. Use straight quotes and plain spaces, / in "
            "paths and a point in numbers, and start comments with #"
        ) from None


def validated(
    schema: type[Schema], table: Tables, problems: list[str], place: Sequence[str] = ()
) -> Schema | None:
    """`table` as a `schema`, or None with the reasons added to `problems`."""
    try:
        return schema.model_validate(table)
    except ValidationError as failure:
        for error in failure.errors():
            where = ".".join(map(str, [*place, *error["loc"]]))
            if error["type"] == "extra_forbidden":
                problems.append(f"{where}: unknown key; {_known_keys(schema, error['loc'])}")
            elif error["type"] == "missing":
                problems.append(f"{where}: is missing; add it")
            elif error["type"] in ("model_type", "dict_type"):
                problems.append(f"{where}: must be a table of keys, not {error['input']!r}")
            else:
                given = "" if isinstance(error["input"], dict) else f" = {error['input']!r}"
                problems.append(f"{where}{given}: {error['msg'].removeprefix('Value error, ')}")
        return None


def _known_keys(schema: type[BaseModel], location: Sequence[int | str]) -> str:
    steps = iter(location[:-1])
    for step in steps:
        if field := schema.model_fields.get(str(step)):
            schema = next(_schemas_in(field.annotation))
            if typing.get_origin(field.annotation) is dict:
                next(steps, None)  # a label of the user's, which may well be the name of a key
    keys = [*schema.model_fields, "systems"] if schema is Settings else list(schema.model_fields)
    if issubclass(schema, System):
        keys = [key for key in keys if key not in JOB_WIDE_OPTIONS]
    if close := difflib.get_close_matches(str(location[-1]).lower(), keys, n=1):
        return f"did you mean {close[0]}?"
    return f"use one of {', '.join(keys)}"


def _schemas_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _schemas_in(argument)


def _read_trained(
    described: object, base: str, problems: list[str]
) -> dict[str, tuple[str, System]]:
    """The folder and the system of each table that has `trained`."""
    found = {}
    for name, table in described.items() if isinstance(described, dict) else ():
        if isinstance(table, dict) and "trained" in table:
            folder = resolve_path(base, str(table["trained"]))
            try:
                found[name] = folder, (system := saved_system(folder))
            except InputError as error:
                problems.append(f"systems.{name}.trained: {error}")
                continue
            own = system.table() | {"kind": kind_of(system), "trained": table["trained"]}
            problems += [
                f"systems.{name}.{key}: a trained system keeps its own options; remove this"
                for key, value in table.items()
                if own.get(key) != value
            ]
    return found


def _read_systems(
    described: object,
    trained: dict[str, tuple[str, System]],
    shared: Tables,
    base: str,
    problems: list[str],
) -> tuple[dict[str, System], dict[str, str]]:
    systems: dict[str, System] = {}
    kinds: dict[str, str] = {}
    if not isinstance(described, dict) or not all(isinstance(t, dict) for t in described.values()):
        problems.append("systems: give each system a table of its own, such as [systems.robust]")
        return systems, kinds
    for name, table in described.items():
        if name in trained:
            systems[name], kinds[name] = (saved := trained[name][1]), kind_of(saved)
            if saved.sample_rate != shared["sample_rate"]:
                problems.append(
                    f"systems.{name}: was trained at {saved.sample_rate} Hz, and the job runs at "
                    f"{shared['sample_rate']} Hz; give the job that sample_rate"
                )
        if "trained" in table:
            continue
        kind = str(table.pop("kind", name))
        problems += [
            f"systems.{name}.{key}: holds for the whole job; move it above the first table"
            for key in JOB_WIDE_OPTIONS
            if key in table
        ]
        try:
            schema = system_class(kind)
            for label, options in _sweep(name, table):
                if label in systems:
                    problems.append(f"systems.{name}: gives {label} twice; remove the repeat")
                files = {
                    key: resolve_path(base, os.fspath(options[key]))
                    for key in schema.file_options()
                    if isinstance(options.get(key), str | os.PathLike)
                }
                if system := validated(
                    schema, options | files | shared, problems, ("systems", name)
                ):
                    systems[label], kinds[label] = system, kind
        except InputError as error:
            problems.append(f"systems.{name}: {error}")
    return systems, kinds


def _sweep(name: str, table: Tables) -> Iterator[tuple[str, Tables]]:
    """Every combination of the options that are given as lists, with its label."""
    swept = {key: values for key, values in table.items() if isinstance(values, list | tuple)}
    if not 0 < (count := math.prod(map(len, swept.values()))) <= MAX_SYSTEMS:
        raise InputError(f"its lists make {count:,} systems; make from 1 to {MAX_SYSTEMS:,}")
    for values in itertools.product(*swept.values()):
        chosen = dict(zip(swept, values, strict=True))
        suffix = ",".join(f"{key}={_as_written(value)}" for key, value in chosen.items())
        yield f"{name}/{suffix}" if suffix else name, table | chosen


def _as_written(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _override(tables: Tables, override: str) -> None:
    key, equals, text = override.partition("=")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # the shell has taken the quotes off
    try:
        step = tomllib.loads(f"{key} {equals} 0")
    except tomllib.TOMLDecodeError:
        raise InputError(f"--set {override}: write KEY=VALUE, as in systems.atbc.rho=3") from None
    while True:
        ((name, step),) = step.items()
        if not isinstance(step, dict):
            tables[name] = value
            return
        if not isinstance(tables := tables.setdefault(name, {}), dict):
            raise InputError(f"--set {override}: {name} is a value, not a table; set it whole")


def _with_text_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_text_paths(inner) for key, inner in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
