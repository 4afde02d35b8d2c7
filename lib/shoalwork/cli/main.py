"""The entry point of the `shoalwork` command: it runs a command and turns errors into messages and exit codes."""

import gc
import io
import json
import logging
import os
import sys
import traceback
import warnings
from contextlib import ExitStack
from typing import Any, NoReturn

from shoalwork.cli.arguments import parse_arguments
from shoalwork.engine.interrupts import exit_on_interrupt
from shoalwork.errors import InputError, without_credentials
from shoalwork.job.config.parsing import absolute_path, merge_job_file, parse_options
from shoalwork.job.config.refit import with_earlier_options
from shoalwork.job.config.settings import Common, Output, Settings
from shoalwork.report.text import printable, result_text
from shoalwork.tools.settings import (
    RUN_OUTPUT_OPTIONS,
    CompareSettings,
    DiffSettings,
    EvaluateSettings,
    ExportSettings,
    PaletteSettings,
)


def console() -> NoReturn:
    """Run the installed `shoalwork` command, and exit. It owns the process, so it may tune the interpreter."""
    # Imports make many objects and no garbage; looking for some takes a fifth of the start-up time.
    gc.set_threshold(400_000)
    # Readers need the GIL between calls into Arrow, and should not wait 5 ms for it behind an import.
    sys.setswitchinterval(0.0005)
    for name in ("OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):  # the second is for macOS
        os.environ.setdefault(name, "1")
    exit_on_interrupt()
    # What goes wrong on the cluster comes back as one message.
    logging.disable(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Mismatched versions found")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a column's name may be outside the output's encoding
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def main(argv: list[str]) -> int:
    """Run the command in `argv`, which excludes the program's name, and return its exit status.

    That is 0 on success, 2 for a mistake in the input or options, and 1 for any other failure.
    """
    with ExitStack() as stack:
        command = _Command(stack, prints_json="--json" in argv)
        try:
            arguments = vars(parse_arguments(argv))
            return int(getattr(command, arguments.pop("command"))(**arguments) or 0)
        except Exception as error:
            message = _report_failure(error, command.is_verbose)
            if command.prints_json:
                command.show("", {"state": "failed", "error": without_credentials(message)})
            return 2 if isinstance(error, InputError) else 1


def _report_failure(error: Exception, is_verbose: bool) -> str:
    """Print the error's message, with a traceback if it is unexpected or `is_verbose`. Return the message."""
    from shoalwork.job.runtime.logs import describe_installation, print_safely

    if isinstance(error, InputError):
        message: str | None = str(error)
    else:
        from shoalwork.job.runtime.failures import failure_message

        message = failure_message(error)
    if is_verbose or not message:
        print_safely(f"{''.join(traceback.format_exception(error))}{describe_installation()}")
    message = message or "This is a fault in Shoalwork. Please report it, with the lines above."
    print_safely(f"shoalwork: {printable(message)}")
    return message


class _Command:
    """The commands, as methods whose parameters are named after the parsed arguments.

    Each imports the slow modules that do its work only after its options have been validated.
    """

    def __init__(self, stack: ExitStack, prints_json: bool) -> None:
        self._stack, self.is_verbose, self.prints_json = stack, False, prints_json

    def show(self, text: str, document: dict[str, Any]) -> None:
        """Print a command's outcome, as `text` or else as `document`."""
        print(json.dumps(document, indent=1) if self.prints_json else text)

    def run(self, inputs: list[str], **given: Any) -> None:
        inputs, given = merge_job_file(inputs, given)
        settings, progress = self._prepare(Settings, with_earlier_options(given))
        from shoalwork.job.pipeline import run_job

        self._show_result(run_job(inputs, settings, progress))

    def predict(self, earlier: str, inputs: list[str], **given: Any) -> None:
        options, progress = self._prepare(Common, given)
        from shoalwork.job.pipeline import predict_job

        self._show_result(predict_job(earlier, inputs, options, progress))

    def inspect(self, inputs: list[str], **given: Any) -> None:
        inputs, given = merge_job_file(inputs, given)
        settings, progress = self._prepare(Settings, with_earlier_options(given), shows_stages=False)
        from shoalwork.job.inspect import inspect_inputs

        self.show(*inspect_inputs(inputs, settings, progress))

    def submit(self, inputs: list[str], **given: Any) -> None:
        inputs, given = merge_job_file(inputs, given)
        settings, progress = self._prepare(Settings, with_earlier_options(given), shows_stages=False)
        from shoalwork.job.submit import submit_job

        text = submit_job(inputs, settings, progress)
        self.show(text, {"state": "submitted", "path": without_credentials(absolute_path(str(settings.out)))})

    def status(self, folder: str, verbose: bool | None, **_format: Any) -> int:
        from shoalwork.job.runtime.status import status_of

        self.is_verbose = bool(verbose)
        text, document = status_of(folder, self.is_verbose)
        self.show(text, document)
        return int(document["state"] in ("failed", "dead"))

    def name(self, folder: str, names: list[str], verbose: bool | None) -> None:
        self.is_verbose = bool(verbose)
        from shoalwork.tools.naming import name, parse_names

        print(name(folder, parse_names(names)))

    def diff(self, old: str, new: str, **given: Any) -> None:
        settings, progress = self._prepare(DiffSettings, given)
        from shoalwork.job.result import load
        from shoalwork.tools.diff.command import diff_results

        changes = diff_results(load(old), load(new), settings=settings, progress=progress)
        self.show(str(changes), {"state": "finished"} | changes.summary)

    def compare(self, inputs: list[str], **given: Any) -> None:
        inputs, given = merge_job_file(inputs, given, RUN_OUTPUT_OPTIONS)
        settings, progress = self._prepare(CompareSettings, given)
        from shoalwork.tools.compare.command import compare_job

        comparison = compare_job(inputs, settings, progress)
        self.show(str(comparison), {"state": "finished"} | comparison.summary)

    def export(self, folder: str, **given: Any) -> None:
        settings = parse_options(ExportSettings, given)
        self.is_verbose = settings.verbose
        from shoalwork.job.result import load
        from shoalwork.tools.export.command import model_as_sql

        # In another encoding, a category could lose a letter and so match nothing.
        sys.stdout.buffer.write(f"{model_as_sql(load(folder).model, settings)}\n".encode())

    def evaluate(self, inputs: list[str], **given: Any) -> None:
        settings, progress = self._prepare(EvaluateSettings, given)
        from shoalwork.tools.evaluate import evaluate_inputs

        print(evaluate_inputs(inputs, settings, progress))

    def palette(self, inputs: list[str], **given: Any) -> None:
        settings, progress = self._prepare(PaletteSettings, given)
        from shoalwork.tools.palette import palette_job

        print(palette_job(inputs, settings, progress))

    def _show_result(self, result: Any) -> None:
        from shoalwork.job.runtime.status import finished_document

        text = f"{result_text(result.summary)} Written to {printable(str(result.path))}"
        self.show(text, finished_document(result))

    def _prepare[Options: Output](
        self, settings_type: type[Options], given: dict[str, Any], shows_stages: bool = True
    ) -> tuple[Options, Any]:
        """Validate the options and set up logging. Return the settings and the console's progress display."""
        options = parse_options(settings_type, given)
        self.prints_json |= getattr(options, "json", False)
        from shoalwork.job.runtime.console import ConsoleProgress
        from shoalwork.job.runtime.logs import verbose_logging

        if options.verbose:
            self.is_verbose = True
            logging.disable(logging.NOTSET)
            # Other libraries' warnings would reach standard error by Python's last resort, credentials and all.
            logging.getLogger().addHandler(logging.NullHandler())
        self._stack.enter_context(verbose_logging(options.verbose))
        return options, ConsoleProgress(options.quiet, shows_stages)
