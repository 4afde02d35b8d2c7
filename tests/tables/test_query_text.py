import pytest

from shoalwork.tables.sql.query_text import QueryText


@pytest.mark.parametrize(
    ("sql", "numbers"),
    [
        ("FROM input", []),
        ("SELECT 5 AS größe FROM input WHERE t IN (-999, -99.5, 1e3, '77', 1_000)", [5, -999, -99.5, 1000, 77, 1000]),
        ("FROM input WHERE day > '2024-01-01' AND ok = true AND t IS DISTINCT FROM NULL -- 9", []),
        ("FROM input WHERE t = 99999999999999999999999 OR t = -1e30", [1e23, -1e30]),
    ],
)
def test_numbers_are_the_constants_as_written(sql, numbers):
    assert QueryText(sql).numbers == numbers


def test_a_text_constant_defines_no_column():
    query = QueryText("SELECT t, 1 AS u FROM input WHERE kind = 't'")
    assert query.defines("u") and not query.defines("t")
