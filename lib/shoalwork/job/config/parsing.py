"""Turning what a user wrote, as keywords, flags or a job file, into settings."""

import os
import re
import tomllib
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import inspect

from shoalwork.errors import InputError, suggestion
from shoalwork.job.methods.kmeans import names_file
from shoalwork.job.methods.options import flag
from shoalwork.tables.literals import literal

_ALIASES = {"k": "clusters", "n_clusters": "clusters", "inputs": "input"}


class OptionInfo(msgspec.Struct):
    name: str
    help: str
    placeholder: str
    choices: tuple[str, ...]
    is_flag: bool
    is_list: bool
    is_mapping: bool


def options_of(kind: type[msgspec.Struct]) -> list[OptionInfo]:
    options = []
    for field in msgspec.structs.fields(kind):
        annotation, meta = get_args(field.type)[0], get_args(field.type)[-1]
        whole = inspect.type_info(annotation)
        types = [part for part in getattr(whole, "types", [whole]) if not isinstance(part, inspect.NoneType)]
        is_list = all(isinstance(part, inspect.ListType | inspect.TupleType) for part in types)
        is_mapping = all(isinstance(part, inspect.DictType) for part in types)
        choices = tuple(value for part in types for value in getattr(part, "values", ()))
        options.append(
            OptionInfo(field.name, meta.description, meta.title, choices, annotation is bool, is_list, is_mapping)
        )
    return options


def parse_options[Options: msgspec.Struct](kind: type[Options], given: Mapping[str, Any]) -> Options:
    known = {option.name: option for option in options_of(kind)}
    values = {}
    for name, value in _canonical(given).items():
        if name not in known:
            raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
        value = _as_mapping(name, value) if known[name].is_mapping else _plain(value)
        if name == "cyclic" and isinstance(value, Mapping):
            value = [f"{column}:{cycle}" for column, cycle in value.items()]
        if known[name].is_list and isinstance(value, str):
            value = [part.strip() for part in value.split(",") if part.strip()]
        values[name] = [value] if known[name].is_list and isinstance(value, int | float) else value
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        option = known[re.split(r"\W", where)[0]]
        if choices := option.choices:
            problem = f"choose from {', '.join(choices)}.{suggestion(str(values[option.name]), choices)}"
        else:
            problem = (
                problem.replace(" | null", "").replace("`", "").replace("Expected", "expected").split(", got")[0] + "."
            )
        raise InputError(f"{flag(option.name)} cannot be {values[option.name]!r}: {problem}") from None


def with_job_file(inputs: list[Any], given: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """If the first input is a job file, put its keys under the given options; further inputs replace its own."""
    if not (inputs and isinstance(inputs[0], str) and inputs[0].lower().endswith(".toml")):
        return inputs, dict(given)
    path = Path(inputs[0])
    try:
        keys = _canonical(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the job file {path}: {error}") from None
    listed = keys.pop("input", [])
    listed = [_beside(path, item) for item in (listed if isinstance(listed, list) else [listed])]
    for name in ("out", "init"):
        if isinstance(keys.get(name), str) and (name == "out" or names_file(keys[name])):
            keys[name] = _beside(path, keys[name])
    if str(keys.get("cluster")).lower().endswith(".toml"):
        keys["cluster"] = _beside(path, keys["cluster"])
    given = _canonical(given)
    if "param" in keys and "param" in given:
        given["param"] = _as_mapping("param", keys["param"]) | _as_mapping("param", given["param"])
    return inputs[1:] or listed, keys | given


def absolute(path: str) -> str:
    return path if "://" in path else str(Path(path).expanduser().absolute())


def _beside(job_file: Path, path: Any) -> str:
    """Paths in a job file start from its folder, so that it runs from anywhere."""
    if not isinstance(path, str):
        raise InputError(f"In {job_file}, input must be a path or a list of paths, not {path!r}.")
    return path if "://" in path else str(job_file.parent / Path(path).expanduser())


def _canonical(given: Mapping[str, Any]) -> dict[str, Any]:
    names = (name.replace("-", "_") for name in given)
    return {
        _ALIASES.get(name, name): value for name, value in zip(names, given.values(), strict=True) if value is not None
    }


def _as_mapping(option: str, given: Any) -> dict[str, Any]:
    """From a mapping, or from entries written as NAME=VALUE. Only a parameter's value may hold a comma."""
    if isinstance(given, Mapping):
        return {str(name): _plain(value) for name, value in given.items()}
    entries = [str(entry) for entry in given] if isinstance(given, list | tuple) else [str(given)]
    mapping = {}
    for entry in entries if option == "param" else (part for own in entries for part in own.split(",")):
        name, sign, text = entry.partition("=") if option == "param" else entry.rpartition("=")
        if not (sign and name.strip()):
            raise InputError(f"{flag(option)} cannot be {entry!r}: write it as NAME=VALUE.")
        mapping[name.strip().removeprefix("$")] = _plain(literal(text))
    return mapping


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, range):
        return f"{value.start}..{value.stop - 1}"
    if isinstance(value, Decimal):
        return float(value)
    return _plain(value.tolist()) if hasattr(value, "tolist") else value
