"""`export`: a run's model as one SQL query."""

import os
from typing import Any

from shoalwork.errors import InputError
from shoalwork.job.config.parsing import parse_options
from shoalwork.job.model.model import Model
from shoalwork.job.result import Result, load
from shoalwork.tables.sql.query_text import QueryText
from shoalwork.tools.export.features import raw_values
from shoalwork.tools.export.model import after_step, cluster_of
from shoalwork.tools.export.query import Query
from shoalwork.tools.settings import ExportSettings


def export(result: Result | str | os.PathLike[str], /, dialect: str = "duckdb", **options: Any) -> str:
    """Write a run's model as one SQL query that adds `cluster` to a table's columns, as `shoalwork export` does.

    The query does all that `predict` does to typed columns: it fills gaps, compresses, encodes, scales, projects, and
    finds the nearest centre or the likeliest component. A row that `predict` would skip gets NULL. If any cluster has
    a name, the query adds `cluster_name` too.

    Parameters
    ----------
    result : Result or path
        The run, its folder, or its `model` folder.
    dialect : {"duckdb", "postgres", "bigquery", "snowflake", "spark"}, default "duckdb"
        The engine that will run the query.
    table : str, default "input"
        The table to label, named as in that engine, such as `sales.customers`.
    sql : "none", optional
        Says that the table has already been through the run's `sql` query. It is needed if that made any feature.

    Returns
    -------
    str
        One `SELECT`, without a semicolon.

    Raises
    ------
    InputError
        If SQL cannot express the model, as for the density methods. The message gives the reason.

    Examples
    --------
    ::

        connection.execute("CREATE VIEW segments AS " + sw.export(result, "postgres", table="customers"))
    """
    settings = parse_options(ExportSettings, options | {"dialect": dialect})
    return model_as_sql((result if isinstance(result, Result) else load(result)).model, settings)


def model_as_sql(model: Model, settings: ExportSettings) -> str:
    """Write the query for `model`."""
    names = model.encoding.feature_names
    made = list(filter(QueryText(model.sql).defines, names)) if model.sql else []
    if made and not settings.sql:
        raise InputError(
            f"The feature {made[0]!r} comes from the run's --sql query, which is written for DuckDB and is not "
            "exported. Make a view with that query's columns, and give --table VIEW --sql none."
        )
    if settings.dialect not in ("postgres", "snowflake") and len({name.lower() for name in names}) < len(names):
        raise InputError(
            f"Two features' names differ only in case, which {settings.dialect} ignores. Rename one, and fit again."
        )
    query = Query(settings.dialect, settings.table)
    values, is_labelled = raw_values(query, model.encoding, model.dtype)
    for step in model.steps:
        values = after_step(query, step, values, model.dtype)
    cluster = f"CASE WHEN {is_labelled}\n    THEN {cluster_of(query, model.labeller, values, model.numbers)} END"
    cluster_names = dict(zip(model.numbers[:-1].tolist(), model.names_by_index, strict=False))
    return query.adding(cluster, cluster_names if model.identities.names else {})
