"""Turning what a user wrote, as keywords, flags or a job file, into settings."""

import os
import re
import tomllib
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import inspect

from shoalwork.engine.filesystem import as_path
from shoalwork.errors import InputError, suggestion
from shoalwork.job.methods.kmeans import names_file
from shoalwork.job.methods.options import flag
from shoalwork.tables.literals import literal

_ALIASES = {"k": "clusters", "n_clusters": "clusters", "inputs": "input", "from": "from_"}


class OptionInfo(msgspec.Struct):
    """What the parsers and `--help` need to know about one option."""

    name: str
    help: str
    placeholder: str
    """What stands for the value in `--help`, such as "DIR"."""
    choices: tuple[str, ...]
    """The allowed values, or empty if they are not a fixed set."""
    is_flag: bool
    is_list: bool
    is_mapping: bool


def describe_options(settings_type: type[msgspec.Struct]) -> list[OptionInfo]:
    """Describe each option of a settings class, from the annotations of its fields."""
    options = []
    for field in msgspec.structs.fields(settings_type):
        annotation, meta = get_args(field.type)[0], get_args(field.type)[-1]
        type_info = inspect.type_info(annotation)
        types = [part for part in getattr(type_info, "types", [type_info]) if not isinstance(part, inspect.NoneType)]
        is_list = all(isinstance(part, inspect.ListType | inspect.TupleType) for part in types)
        is_mapping = all(isinstance(part, inspect.DictType) for part in types)
        choices = tuple(value for part in types for value in getattr(part, "values", ()))
        options.append(
            OptionInfo(field.name, meta.description, meta.title, choices, annotation is bool, is_list, is_mapping)
        )
    return options


def parse_options[Options: msgspec.Struct](settings_type: type[Options], given: Mapping[str, Any]) -> Options:
    """Convert and validate options, given as strings or Python values, into an instance of `settings_type`.

    A value of None counts as not given. An unknown name or a bad value raises `InputError`.
    """
    known = {option.name: option for option in describe_options(settings_type)}
    values = {}
    for name, value in with_canonical_names(given).items():
        if name not in known:
            raise InputError(f"There is no option {name!r}.{suggestion(name, known)}")
        value = _as_mapping(name, value) if known[name].is_mapping else _to_builtin(value)
        values[name] = as_list(value) if known[name].is_list else value
    try:
        return msgspec.convert(values, settings_type, strict=False)
    except msgspec.ValidationError as error:
        problem, _, location = str(error).partition(" - at `$.")
        option = known[re.split(r"\W", location)[0]]
        if choices := option.choices:
            problem = f"choose from {', '.join(choices)}.{suggestion(str(values[option.name]), choices)}"
        else:
            problem = (
                problem.replace(" | null", "").replace("`", "").replace("Expected", "expected").split(", got")[0] + "."
            )
        raise InputError(f"{flag(option.name)} cannot be {values[option.name]!r}: {problem}") from None


def as_list(value: Any) -> Any:
    """Return a list option's value as a list, given one item, text with commas, or `--cyclic`'s columns and cycles."""
    if isinstance(value := _to_builtin(value), Mapping):
        return [f"{column}:{cycle}" for column, cycle in value.items()]
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int | float) else value


def merge_job_file(
    inputs: list[Any], given: Mapping[str, Any], ignored: Collection[str] = ()
) -> tuple[list[Any], dict[str, Any]]:
    """If the first input is a TOML job file, merge it with the other arguments. Return the inputs and the options.

    The `given` options override the file's, and any further inputs replace the file's. Its `ignored`
    options are dropped.
    """
    if not (inputs and isinstance(inputs[0], str) and inputs[0].lower().endswith(".toml")):
        return inputs, dict(given)
    path = as_path(inputs[0]) if "://" in inputs[0] else Path(inputs[0])
    try:
        file_options = with_canonical_names(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the job file {path}: {error}") from None
    file_inputs = file_options.pop("input", [])
    file_inputs = [
        _relative_to_job_file(path, item) for item in (file_inputs if isinstance(file_inputs, list) else [file_inputs])
    ]
    for name in ("out", "from_", "init"):
        if isinstance(file_options.get(name), str) and (name != "init" or names_file(file_options[name])):
            file_options[name] = _relative_to_job_file(path, file_options[name])
    if str(file_options.get("cluster")).lower().endswith(".toml"):
        file_options["cluster"] = _relative_to_job_file(path, file_options["cluster"])
    given = with_canonical_names(given)
    if "param" in file_options and "param" in given:
        given["param"] = _as_mapping("param", file_options["param"]) | _as_mapping("param", given["param"])
    return inputs[1:] or file_inputs, {
        name: value for name, value in file_options.items() if name not in ignored
    } | given


def absolute_path(path: str) -> str:
    """Make a local path absolute, expanding `~`. A URL is returned as it is."""
    return path if "://" in path else str(Path(path).expanduser().absolute())


def _relative_to_job_file(job_file: Path, path: Any) -> str:
    """Resolve a path against the job file's folder, so that the job runs from any working directory."""
    if not isinstance(path, str):
        raise InputError(f"In {job_file}, input must be a path or a list of paths, not {path!r}.")
    is_whole = "://" in path or (local := Path(path).expanduser()).is_absolute()
    return absolute_path(path) if is_whole else str(job_file.parent / local)


def with_canonical_names(given: Mapping[str, Any]) -> dict[str, Any]:
    """Turn hyphens into underscores, resolve aliases such as `k`, and drop the options that are None."""
    names = (name.replace("-", "_") for name in given)
    return {
        _ALIASES.get(name, name): value for name, value in zip(names, given.values(), strict=True) if value is not None
    }


def _as_mapping(option: str, given: Any) -> dict[str, Any]:
    """Return an option's value as a dict, given a mapping or entries written as NAME=VALUE.

    Commas separate entries, except in `--param`, whose values may contain them.
    """
    if isinstance(given, Mapping):
        return {str(name): _to_builtin(value) for name, value in given.items()}
    entries = [str(entry) for entry in given] if isinstance(given, list | tuple) else [str(given)]
    mapping = {}
    for entry in entries if option == "param" else (part for listed in entries for part in listed.split(",")):
        name, sign, text = entry.partition("=") if option == "param" else entry.rpartition("=")
        if not (sign and name.strip()):
            raise InputError(f"{flag(option)} cannot be {entry!r}: write it as NAME=VALUE.")
        mapping[name.strip().removeprefix("$")] = _to_builtin(literal(text))
    return mapping


def _to_builtin(value: Any) -> Any:
    """Convert a path, date, range, decimal or NumPy value to the built-in type that the settings take."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, range):
        return f"{value.start}..{value.stop - 1}" if value.step == 1 else list(value)
    if isinstance(value, Decimal):
        return float(value)
    return _to_builtin(value.tolist()) if hasattr(value, "tolist") else value
