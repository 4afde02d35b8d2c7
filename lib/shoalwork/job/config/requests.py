"""Translating a job's settings into the requests that the `tables` package takes."""

from shoalwork.errors import InputError
from shoalwork.job.config.settings import Reading, Settings
from shoalwork.tables.options import MissingValues, ReadOptions, TableFormat
from shoalwork.tables.roles.request import ColumnRequest
from shoalwork.tables.sql.query_text import QueryText

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


def read_options(options: Reading, saved_format: TableFormat | None = None, preview: bool = False) -> ReadOptions:
    """Validate the options for reading files, and return them as the readers take them.

    `saved_format` is the input format that a model remembers. `preview` is for `inspect`.
    """
    delimiter = options.delimiter and _DELIMITERS.get(options.delimiter.lower(), options.delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '\r\n"'):
        raise InputError(f"--delimiter cannot be {options.delimiter!r}: give one character, tab or space.")
    if options.quote not in (None, "none", '"', "'"):
        raise InputError(f"--quote cannot be {options.quote!r}: give \", ' or none.")
    header = str(options.header).lower()
    if options.header is not None and header != "none" and not (header.isdecimal() and int(header)):
        raise InputError(f"--header cannot be {options.header!r}: give the header's row, counting from 1, or none.")
    return ReadOptions(
        delimiter=delimiter,
        quote=options.quote,
        header=None if options.header is None else "none" if header == "none" else int(header),
        skip_rows=options.skip_rows,
        decimal=options.decimal,
        encoding=options.encoding,
        sheet=tuple(options.sheet or ()),
        missing_values=None if options.missing_values is None else MissingValues.parse(options.missing_values),
        learnt=saved_format or TableFormat(),
        local_times=tuple(entry.rpartition(":")[0] for entry in getattr(options, "cyclic", None) or ()),
        preview=preview,
    )


def column_request(settings: Settings, reading: ReadOptions, query: QueryText | None = None) -> ColumnRequest:
    """Collect the settings that decide which columns are features, weights or kept."""
    # The codes in --missing-values describe the input, so they do not apply to a query's output.
    missing_values = reading.missing_values and (MissingValues(()) if query else reading.missing_values)
    return ColumnRequest(
        columns=settings.columns,
        exclude=settings.exclude,
        categorical=settings.categorical,
        numeric=settings.numeric,
        cyclic=settings.cyclic,
        weight=settings.weight,
        truth=settings.truth,
        keep=settings.keep,
        missing_values=missing_values,
        exempt_codes=query.numbers if query else (),
        is_latlon=settings.resolved_metric.is_geographic,
    )
