"""Running a command, and its exit status."""

import gc
import logging
import os
import sys
from typing import Any, NoReturn

from shoalwork.cli.arguments import parse_arguments
from shoalwork.engine.interrupts import exit_on_interrupt
from shoalwork.engine.places import without_credentials
from shoalwork.errors import InputError
from shoalwork.job.options import parse_options, with_job_file
from shoalwork.job.settings import Common, Settings
from shoalwork.report.text import printable, result_text
from shoalwork.tools.settings import EvaluateSettings, PaletteSettings


def console() -> NoReturn:
    """The installed command. It owns the process, so it may tune the interpreter."""
    # Imports make many objects and no garbage; looking for some takes a fifth of the start-up time.
    gc.set_threshold(400_000)
    # Readers need the GIL between calls into Arrow, and should not wait 5 ms for it behind an import.
    sys.setswitchinterval(0.0005)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    exit_on_interrupt()
    logging.disable(logging.CRITICAL)  # what goes wrong on the cluster comes back as one message
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def main(words: list[str]) -> int:
    try:
        arguments = vars(parse_arguments(words))
        return int(_COMMANDS[arguments.pop("command")](**arguments) or 0)
    except InputError as error:
        return _fail(str(error), 2)
    except Exception as error:
        from shoalwork.job.session import failure_message

        if message := failure_message(error):
            return _fail(message, 1)
        raise


def _fail(message: str, status: int) -> int:
    print(f"shoalwork: {printable(without_credentials(message))}", file=sys.stderr)
    return status


def _run(inputs: list[str], **given: Any) -> None:
    inputs, given = with_job_file(inputs, given)
    settings = parse_options(Settings, given)
    from shoalwork.job.console import ConsoleProgress
    from shoalwork.job.running import run_job

    _show(run_job(inputs, settings, ConsoleProgress(settings.quiet)))


def _predict(earlier: str, inputs: list[str], **given: Any) -> None:
    options = parse_options(Common, given)
    from shoalwork.job.console import ConsoleProgress
    from shoalwork.job.running import predict_job

    _show(predict_job(earlier, inputs, options, ConsoleProgress(options.quiet)))


def _inspect(inputs: list[str], **given: Any) -> None:
    inputs, given = with_job_file(inputs, given)
    settings = parse_options(Settings, given)
    from shoalwork.job.console import ConsoleProgress
    from shoalwork.job.inspecting import inspect_inputs

    print(inspect_inputs(inputs, settings, ConsoleProgress(settings.quiet, shows_stages=False)))


def _submit(inputs: list[str], **given: Any) -> None:
    inputs, given = with_job_file(inputs, given)
    settings = parse_options(Settings, given)
    from shoalwork.job.console import ConsoleProgress
    from shoalwork.job.submitting import submit_job

    print(submit_job(inputs, settings, ConsoleProgress(settings.quiet)))


def _status(folder: str) -> int:
    from shoalwork.job.status import status_of

    text, is_well = status_of(folder)
    print(text)
    return 0 if is_well else 1


def _evaluate(inputs: list[str], **given: Any) -> None:
    settings = parse_options(EvaluateSettings, given)
    from shoalwork.job.console import ConsoleProgress
    from shoalwork.tools.evaluate import evaluate_inputs

    print(evaluate_inputs(inputs, settings, ConsoleProgress(settings.quiet)))


def _palette(inputs: list[str], **given: Any) -> None:
    settings = parse_options(PaletteSettings, given)
    from shoalwork.job.console import ConsoleProgress
    from shoalwork.tools.palette import palette_job

    print(palette_job(inputs, settings, ConsoleProgress(settings.quiet)))


def _show(result: Any) -> None:
    print(f"{result_text(result.summary)} Written to {printable(str(result.path))}")


_COMMANDS: dict[str, Any] = {
    "run": _run,
    "predict": _predict,
    "inspect": _inspect,
    "submit": _submit,
    "status": _status,
    "evaluate": _evaluate,
    "palette": _palette,
}
