"""A query that is built in layers, each of which computes named values from those before it.

Arithmetic reads alike in all the dialects, and is plain text. SQLGlot writes what differs, and all users' text.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

import sqlglot
from sqlglot import exp

from shoalwork.algorithms.cluster.labels import CLUSTER
from shoalwork.errors import InputError
from shoalwork.tables.labels import CLUSTER_NAME

_MAX_TERMS, _MAX_BIGQUERY_CHARACTERS = 200_000, 1_000_000
_TERMS_IN_BRACKETS = 16  # engines limit the depth of an expression
_LAYER_VALUES = 1000  # PostgreSQL selects at most 1,664


def number(value: float) -> str:
    """Write a literal that reads back as the same double. Without an exponent it would be a decimal."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def sum_of(terms: Iterable[str]) -> str:
    """Write a sum, in nested brackets if it is long."""
    parts = list(terms) or ["0"]
    while len(parts) > _TERMS_IN_BRACKETS:
        parts = [f"({' + '.join(group)})" for group in batched(parts, _TERMS_IN_BRACKETS, strict=False)]
    return " + ".join(parts)


class Query:
    """A `SELECT` that adds columns to a table's own."""

    def __init__(self, dialect: str, table: str) -> None:
        self.dialect, self._layers, self._n_terms = dialect, list[dict[str, str]](), 0
        try:
            parsed = sqlglot.parse(f"SELECT * FROM {table}", dialect)
            self._table = exp.to_table(table, dialect).sql(dialect, comments=False)
        except sqlglot.errors.SqlglotError:
            parsed = []
        if len(parsed) != 1 or exp.to_table(table, dialect).alias:
            raise InputError(f"--table {table!r} is not the name of a table in {dialect}. Quote it as you would there.")

    def column(self, name: str) -> str:
        """Write a column's name."""
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def text(self, value: str) -> str:
        """Write a string literal."""
        return exp.Literal.string(value).sql(self.dialect)

    def translated(self, template: str, **parts: str) -> str:
        """Translate an expression from DuckDB's dialect. Each `$name` in it stands for a part that is translated."""
        parsed = sqlglot.parse_one(template, read="duckdb")
        verbatim = {name: exp.Var(this=part) for name, part in parts.items()}
        return exp.replace_placeholders(parsed, **verbatim).sql(self.dialect)

    def element(self, list_: str, index: int) -> str:
        """Write a list's element, counting from 0. It is NULL if the list is shorter."""
        bracket = exp.Bracket(this=exp.Var(this=list_), expressions=[exp.Literal.number(index)], offset=0, safe=True)
        return bracket.sql(self.dialect)

    def month_of_day(self, days: str) -> str:
        """Write the month, from 1 to 12, of a number of days since 1970."""
        count, start = exp.cast(exp.Var(this=days), "int"), exp.cast(exp.Literal.string("1970-01-01"), "date")
        date = exp.DateAdd(this=start, expression=count, unit=exp.var("DAY"))
        return exp.Extract(this=exp.var("MONTH"), expression=date).sql(self.dialect)

    def named(self, expressions: Iterable[str]) -> list[str]:
        """Compute `expressions` once for each row, and return the names by which later ones can use them."""
        names: list[str] = []
        for group in batched(expressions, _LAYER_VALUES, strict=False):
            first = sum(map(len, self._layers))
            layer = {f"_sw{index}": expression for index, expression in enumerate(group, first)}
            self._layers.append(layer)
            names += layer
        return names

    def linear(self, factors: Iterable[float], values: Sequence[str], constant: float = 0.0) -> str:
        """Write `factors @ values + constant`."""
        terms = [f"{number(factor)} * {value}" for factor, value in zip(factors, values, strict=True) if factor]
        self._n_terms += len(terms)
        if self._n_terms > _MAX_TERMS:
            raise InputError(
                f"This model needs over {_MAX_TERMS:,} products, which is too many for one query. Fit it with fewer "
                "clusters or --components, or use `shoalwork predict`."
            )
        return sum_of([*terms, number(constant)])

    def adding(self, cluster: str, names: Mapping[int, str]) -> str:
        """Write the whole query, which adds the column `cluster` and, if there are `names`, `cluster_name`."""
        cases = " ".join(f"WHEN {number} THEN {self.text(name)}" for number, name in names.items())
        sql = (self._as_subquery if self.dialect == "postgres" else self._as_steps)(cluster, cases)
        if self.dialect == "bigquery" and len(sql) > _MAX_BIGQUERY_CHARACTERS:
            raise InputError(
                f"The query has {len(sql):,} characters, and BigQuery takes about {_MAX_BIGQUERY_CHARACTERS:,}. Fit "
                "the model with fewer clusters or --components."
            )
        return sql

    def _layer_texts(self) -> list[str]:
        return [",\n    ".join(f"{value} AS {alias}" for alias, value in layer.items()) for layer in self._layers]

    def _as_subquery(self, cluster: str, cases: str) -> str:
        """PostgreSQL cannot leave columns out of a star. Without the offsets, it would repeat a value for each use."""
        layers, column = self._layer_texts(), self.column(CLUSTER)
        steps = (f"(SELECT\n    {layer}\n  OFFSET 0) AS _sw_step{index}" for index, layer in enumerate(layers))
        joined = "\n  CROSS JOIN LATERAL ".join(steps)
        sql = f"SELECT *, (\n  SELECT {cluster}\n  FROM {joined}\n) AS {column}\nFROM {self._table}"
        name = f"CASE {column} {cases} END AS {self.column(CLUSTER_NAME)}"
        return f"SELECT *, {name}\nFROM ({sql}\nOFFSET 0) AS _sw_labelled" if cases else sql

    def _as_steps(self, cluster: str, cases: str) -> str:
        columns = {CLUSTER: cluster}
        if cases:
            (cluster,) = self.named([cluster])
            columns = {CLUSTER: cluster, CLUSTER_NAME: f"CASE {cluster} {cases} END"}
        layers = self._layer_texts()
        sources = [self._table, *(f"_sw_step{index}" for index in range(len(layers)))]
        steps = (
            f"{step} AS (\n  SELECT *,\n    {layer}\n  FROM {source}\n)"
            for layer, source, step in zip(layers, sources, sources[1:], strict=False)
        )
        if self.dialect == "duckdb":  # it would keep an old column of that name, and rename ours without a word
            star = f"COLUMNS(lambda c: NOT regexp_full_match(c, '(?i)_sw[0-9]+|{'|'.join(columns)}'))"
        else:
            aliases = ", ".join(alias for layer in self._layers for alias in layer)
            star = self.translated("* EXCLUDE ($aliases)", aliases=aliases)
        added = ",\n  ".join(f"{expression} AS {self.column(name)}" for name, expression in columns.items())
        return f"WITH {',\n'.join(steps)}\nSELECT\n  {star},\n  {added}\nFROM {sources[-1]}"
