"""What an `--sql` query says, as DuckDB parses it."""

import json
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

from shoalwork.errors import InputError, join_names
from shoalwork.tables.literals import as_time
from shoalwork.tables.names import normalize_name
from shoalwork.tables.sql.connection import duckdb_message

Params = Mapping[str, str | int | float | bool]


class QueryText:
    """One SELECT query, parsed to find its parameters, constants and columns without running it."""

    def __init__(self, sql: str) -> None:
        import duckdb

        self.sql = sql
        self._nodes: list[dict[str, Any]] = []
        with closing(duckdb.connect()) as connection:
            try:
                statements = connection.extract_statements(sql)
            except duckdb.Error as error:
                raise InputError(f"--sql failed: {duckdb_message(error)}.") from None
            if len(statements) != 1 or statements[0].type.name != "SELECT":
                raise InputError(
                    "--sql takes one SELECT query over the table `input`, as in: SELECT * FROM input WHERE x > 0"
                )
            self.parameters: list[str] = sorted(statements[0].named_parameters)
            tree = _syntax_tree_json(connection, sql)
        json.loads(tree, object_hook=self._collect_node)

    def values_for(self, params: Params) -> dict[str, Any]:
        """Return the value of each `$name` in the query. A missing or unused parameter is an `InputError`."""
        given = {name.casefold(): value for name, value in params.items()}
        if missing := [name for name in self.parameters if name.casefold() not in given]:
            flags = " ".join(f"--param {name}=VALUE" for name in missing)
            raise InputError(
                f"The --sql query needs a value for {join_names(f'${name}' for name in missing)}. Add {flags}."
            )
        for name in given.keys() - {name.casefold() for name in self.parameters}:
            raise InputError(f"--param {name}: the --sql query has no ${name}. Drop it, or check its spelling.")
        values = {name: given[name.casefold()] for name in self.parameters}
        return {name: as_time(value) if isinstance(value, str) else value for name, value in values.items()}

    def columns_among(self, names: Collection[str]) -> list[str]:
        """Return the columns in `names` that the query may read: all of them if it has a `*` or the like."""
        words = {normalize_name(word) for word in self._strings_under("column_names", "using_columns")}
        tables = {
            normalize_name(node.get("alias") or "input") for node in self._nodes if node.get("type") == "BASE_TABLE"
        }
        reads_all = any(
            node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
            or node.get("error")
            or node.get("type") == "PIVOT"
            or node.get("ref_type") == "NATURAL"
            or node.get("column_name_alias")
            or normalize_name((node.get("column_names") or [""])[-1]) in tables
            for node in self._nodes
        )
        return [name for name in names if reads_all or normalize_name(name) in words]

    def defines(self, name: str) -> bool:
        """Whether the query gives `name` to an expression, so that a column of that name may not be what it was."""
        return normalize_name(name) in self._aliases

    @property
    def functions(self) -> list[str]:
        """The names of the functions that it calls, apart from operators."""
        return [name.lower() for name in self._strings_under("function_name") if name.isidentifier()]

    @cached_property
    def numbers(self) -> list[float]:
        """The numeric constants that are written in the query."""
        import duckdb

        # Each release of DuckDB stores constants in its own way, so it is asked to write them back as SQL.
        with closing(duckdb.connect()) as connection:
            tree, selects = json.loads(_syntax_tree_json(connection, "SELECT 0")), []
            for node in (node for node in self._nodes if node.get("class") == "CONSTANT"):
                tree["statements"][0]["node"]["select_list"] = [node | {"alias": ""}]
                selects.append(json.dumps(tree))
            written = connection.execute("SELECT json_deserialize_sql(unnest(?::JSON[]))", [selects]).fetchall()
        constants = []
        for (select,) in written:
            with suppress(ValueError):
                constants.append(float(select.removeprefix("SELECT ").strip("'")))
        return constants

    @cached_property
    def _aliases(self) -> set[str]:
        return set(map(normalize_name, self._strings_under("alias", "key", "value", "column_name_alias", "aliases")))

    def _strings_under(self, *keys: str) -> list[str]:
        """Collect the strings under any of `keys`, anywhere in the syntax tree."""
        entries = (node.get(key) for node in self._nodes for key in keys)
        return [
            value
            for entry in entries
            for value in (entry if isinstance(entry, list) else [entry])
            if isinstance(value, str)
        ]

    def _collect_node(self, node: dict[str, Any]) -> dict[str, Any]:
        if "is_null" not in node:  # a constant's value, which must not be taken for a name
            self._nodes.append(node)
        return node


def _syntax_tree_json(connection: Any, sql: str) -> str:
    """Return the query's syntax tree as JSON."""
    return str(connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
