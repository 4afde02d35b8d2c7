from decimal import Decimal

import pyarrow as pa

from support import run, write


def test_decimals_that_are_stored_as_integers_are_features(tmp_path):
    prices = pa.array([Decimal(row % 997) / 4 for row in range(300_000)], pa.decimal128(9, 2))
    path = write(tmp_path / "a.parquet", {"price": prices}, store_decimal_as_integer=True)
    assert run(path, clusters=2).summary["features"] == ["price"]
