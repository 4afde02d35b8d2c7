"""The commands and their arguments, built from the job's settings."""

import argparse
import re
from typing import Any, NoReturn

from msgspec import Struct, defstruct

from shoalwork import __version__
from shoalwork.errors import InputError, suggestion
from shoalwork.job.config.parsing import describe_options
from shoalwork.job.config.settings import AsJson, Common, Settings, Verbose
from shoalwork.job.methods.options import flag
from shoalwork.tools.settings import CompareSettings, DiffSettings, EvaluateSettings, ExportSettings, PaletteSettings

_INPUTS = "files, folders, globs or fsspec URLs"
_NAME_OPTIONS = defstruct("NameOptions", [("verbose", Verbose, False)])
_STATUS_OPTIONS = defstruct("StatusOptions", [("verbose", Verbose, False), ("json", AsJson, False)])


class _Parser(argparse.ArgumentParser):
    """A parser that raises `InputError` instead of exiting, and suggests a flag for a misspelt one."""

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: .*?(--[\w-]+)", message)
        hint = suggestion(unknown[1], re.findall(r"--[\w-]+", self.format_help())) if unknown else ""
        raise InputError(f"{message[0].upper()}{message[1:]}.{hint} See '{self.prog} --help'.")


class _JoinWithCommas(argparse.Action):
    """Joins the values of a list option that is given more than once."""

    def __call__(self, _parser: Any, namespace: argparse.Namespace, values: Any, _flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, f"{earlier},{values}" if earlier else values)


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    """Parse the arguments after the program's name. `command` names the command, and options not given are None.

    Values stay as text: `parse_options` converts and validates them.
    """
    parser = _Parser(prog="shoalwork", description="Cluster tables too big for scikit-learn.")
    parser.add_argument("--version", action="version", version=f"shoalwork {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, usage: str, purpose: str, options: type[Struct]) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            name, usage=f"shoalwork {name} {usage} [options]", help=purpose, description=purpose, allow_abbrev=False
        )
        subparser.set_defaults(command=name)
        _add_options(subparser, options)
        return subparser

    run = add_command("run", "(INPUT... --out DIR | JOB.toml)", "cluster a table", Settings)
    run.add_argument("inputs", nargs="+", metavar="INPUT", help=f"{_INPUTS}; or a job file")
    predict = add_command("predict", "DIR INPUT... --out DIR2", "label new rows with an earlier run's model", Common)
    predict.add_argument("earlier", metavar="DIR", help="the --out folder of the earlier run")
    predict.add_argument("inputs", nargs="+", metavar="INPUT", help=_INPUTS)
    inspect = add_command("inspect", "(INPUT... | JOB.toml)", "show what `run` would do with each column", Settings)
    inspect.add_argument("inputs", nargs="+", metavar="INPUT", help=f"{_INPUTS}; or a job file")
    submit = add_command("submit", "JOB.toml --cluster WHERE", "hand a job to a running cluster, and return", Settings)
    submit.add_argument("inputs", nargs="+", metavar="JOB", help=f"a job file; or {_INPUTS}")
    status = add_command("status", "DIR", "show where a running, failed or finished job stands", _STATUS_OPTIONS)
    status.add_argument("folder", metavar="DIR", help="the job's --out folder")
    name = add_command("name", "DIR NUMBER=NAME...", "name a run's clusters", _NAME_OPTIONS)
    name.add_argument("folder", metavar="DIR", help="the --out folder of the run")
    name.add_argument("names", nargs="+", metavar="NUMBER=NAME", help="such as 3=Champions; 3= takes a name away")
    diff = add_command("diff", "OLD NEW [--on KEY]", "show how the clusters of two results differ", DiffSettings)
    diff.add_argument("old", metavar="OLD", help="the --out folder of a run or a predict")
    diff.add_argument("new", metavar="NEW", help="that of a later one")
    compare = add_command("compare", "INPUT... --out DIR", "rank several methods and counts", CompareSettings)
    compare.add_argument("inputs", nargs="+", metavar="INPUT", help=f"{_INPUTS}; or a job file")
    export = add_command("export", "DIR --dialect NAME", "print a run's model as one SQL query", ExportSettings)
    export.add_argument("folder", metavar="DIR", help="the --out folder of the run")
    evaluate = add_command(
        "evaluate", "INPUT... --target COLUMN", "compare preprocessing for a supervised model", EvaluateSettings
    )
    evaluate.add_argument("inputs", nargs="+", metavar="INPUT", help=_INPUTS)
    palette = add_command(
        "palette", "IMAGE... --colors N --out DIR", "find images' dominant colours, and group them", PaletteSettings
    )
    palette.add_argument("inputs", nargs="+", metavar="IMAGE", help="image files, or folders of them")

    if argv and argv[0] in commands.choices:
        return commands.choices[argv[0]].parse_intermixed_args(_join_negative_values(argv[1:]))
    return parser.parse_args(argv)


def _join_negative_values(argv: list[str]) -> list[str]:
    """Join a flag to a negative value, as in `--missing-values=-999,-1`, or argparse would take it for a flag."""
    joined: list[str] = []
    for argument in argv:
        is_value = joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-\.?\d", argument)
        joined.append(f"{joined.pop()}={argument}" if is_value else argument)
    return joined


def _add_options(parser: argparse.ArgumentParser, settings_type: type[Struct]) -> None:
    """Add a flag to `parser` for each field of a settings class."""
    for option in describe_options(settings_type):
        flags = ["-k", "--clusters"] if option.name == "clusters" else [flag(option.name)]
        text = option.help.replace("%", "%%")
        if option.is_flag:
            parser.add_argument(*flags, action="store_true", default=None, help=text)
        elif option.name == "performance_report":
            parser.add_argument(*flags, nargs="?", const=True, metavar=option.placeholder, help=text)
        elif option.is_mapping:
            parser.add_argument(*flags, action="append", metavar=option.placeholder, help=text)
        else:
            placeholder = "|".join(option.choices) or option.placeholder or "A,B"
            parser.add_argument(
                *flags, action=_JoinWithCommas if option.is_list else "store", metavar=placeholder, help=text
            )
