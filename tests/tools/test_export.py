"""Exported queries give `predict`'s labels, on DuckDB and on a real PostgreSQL server. Other dialects are parsed."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pg8000.native
import pyarrow as pa
import pytest
import sqlglot

import shoalwork as sw
from support import command, labels, predict, run

AWKWARD = 'it\'s "odd"; -- \\ %s $1'
PLAIN = {"columns": ["a", "heavy", AWKWARD], "k": 5}
MIXED = {"columns": ["a", "heavy", "coded", "city", "grade", "flag", "when", "day"], "categorical": ["city", "grade"]}
JOBS = {
    "plain": PLAIN,
    "one cluster": PLAIN | {"k": 1},
    "mixed": MIXED | {"k": 7},
    "skipping": MIXED | {"k": 4, "missing": "skip", "reduce": "none", "importance": {"city": 3}},
    "coded flags": {"columns": ["a", "flag", "coded"], "missing_values": [0], "k": 4},
    "flags": {"columns": ["a", "flag"], "categorical": ["flag"], "k": 4},
    "unscaled times": {"columns": ["when"], "scale": "none", "k": 6},
    "cycles": {"columns": ["a", "when"], "cyclic": ["when:hour", "when:weekday", "when:month"], "k": 9},
    "other cycles": {"columns": ["day", "east", "a"], "cyclic": ["day:month", "east:hour", "a:3"], "k": 9},
    "embedding": {"columns": ["vector"], "metric": "cosine", "k": 6},
    "graph": {"columns": ["vector"], "algorithm": "graph"},
    **{scale: PLAIN | {"scale": scale} for scale in ("l1", "l2", "max", "binarize", "robust")},
    **{reducer: PLAIN | {"reduce": reducer, "components": 2} for reducer in ("ica", "factor")},
    **{kind: PLAIN | {"algorithm": "gmm", "covariance_type": kind} for kind in ("full", "tied", "diag", "spherical")},
}
POSTGRES_TYPES = {"double": "float8", "float": "real", "int64": "bigint", "string": "text", "bool": "boolean"}
POSTGRES_TYPES |= {"date32[day]": "date", "list<item: double>": "float8[]"}


def messy_table(seed, n_rows=1500):
    rng = np.random.default_rng(seed)
    seconds = rng.integers(1.6e9, 1.7e9, n_rows)
    vectors = np.random.default_rng(0).normal(size=(6, 12))[rng.integers(6, size=n_rows)] + rng.normal(
        size=(n_rows, 12)
    )
    cities = ["Oslo", " Oslo ", "Oslo\u3000", "Zürich", "Zu\u0308rich", AWKWARD, "", "N/A", *["Lima"] * seed]

    def holed(values, type_=None):
        return pa.array(values, type_, mask=rng.random(n_rows) < 0.06)

    return pa.table(
        {
            "row": np.arange(n_rows),
            "a": holed(
                np.where(rng.random(n_rows) < 0.03, rng.choice([np.nan, np.inf], n_rows), rng.normal(size=n_rows))
            ),
            "heavy": holed(rng.lognormal(0, 3, n_rows).astype(np.float32)),
            AWKWARD: rng.normal(size=n_rows),
            "coded": np.where(rng.random(n_rows) < 0.1, -999, rng.integers(100, size=n_rows)),
            "city": holed(rng.choice(cities, n_rows)),
            "grade": holed(rng.integers(1, 4 + seed, n_rows)),
            "flag": holed(rng.random(n_rows) < 0.3),
            "when": holed(seconds, pa.timestamp("s", "America/New_York")),
            "east": holed(seconds, pa.timestamp("s", "+05:30")),
            "day": holed((seconds // 86400).astype(np.int32), pa.date32()),
            "vector": [None if row % 50 == 0 else [] if row % 77 == 0 else v for row, v in enumerate(vectors.tolist())],
        }
    )


NEW = messy_table(1)


@pytest.fixture(scope="module")
def postgres():
    """A connection to a server of its own, which listens only on a socket in its folder."""
    found = [shutil.which("pg_ctl"), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
    if not (pg_ctl := next(filter(None, found), None)):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def control(*words):
            subprocess.run([pg_ctl, "-D", folder, "-s", *words], check=True, user=user, cwd=folder, timeout=120)

        control("init", "-o", "-U tester -A trust -E UTF8 --no-locale --no-sync")
        control("start", "-l", f"{folder}/log", "-o", f"-h '' -k {folder} -c TimeZone=Asia/Tokyo -F")
        try:
            with pg8000.native.Connection("tester", database="postgres", unix_sock=f"{folder}/.s.PGSQL.5432") as server:
                names = map(pg8000.native.identifier, NEW.column_names)
                types = (POSTGRES_TYPES.get(str(type_), "timestamptz") for type_ in NEW.schema.types)
                server.run(f"CREATE TABLE input ({', '.join(map('{} {}'.format, names, types, strict=True))})")
                insert = server.prepare(
                    f"INSERT INTO input VALUES ({', '.join(f':v{i}' for i in range(NEW.num_columns))})"
                )
                for row in NEW.to_pylist():
                    insert.run(**{f"v{index}": value for index, value in enumerate(row.values())})
                yield server
        finally:
            control("stop", "-m", "immediate")


@pytest.fixture(scope="module", params=JOBS)
def fitted(request, _shared_client):
    """A run, and the labels that `predict` gives the new rows."""
    with _shared_client.as_current():
        result = run(messy_table(0), **JOBS[request.param])
        return result, labels(predict(result, NEW))


def require_same_labels(rows, expected):
    # Float32 rounding can decide a near tie the other way.
    assert (
        np.count_nonzero(np.array([-9 if cluster is None else cluster for _, cluster in sorted(rows)]) != expected) <= 1
    )


def test_duckdb_labels_as_predict_does(fitted):
    with closing(duckdb.connect()) as connection:
        connection.register("input", NEW).execute("SET TimeZone = 'Asia/Tokyo'")
        sql = sw.export(fitted[0])
        assert connection.sql(sql).columns == [*NEW.column_names, "cluster"]
        require_same_labels(connection.execute(f'SELECT "row", cluster FROM ({sql})').fetchall(), fitted[1])


def test_postgres_gives_the_numbers_and_names_of_a_refit(client, postgres):
    result = run(NEW, from_=sw.name(run(messy_table(0), **PLAIN), {0: AWKWARD}), k=7)
    expected = predict(result, NEW).labels.compute()
    rows = sorted(postgres.run(f'SELECT "row", cluster, cluster_name FROM ({sw.export(result, "postgres")}) AS named'))
    require_same_labels([row[:2] for row in rows], expected.cluster.fillna(-9))
    assert {(number, name) for _, number, name in rows if name} == set(result.clusters.name.items())


def test_postgres_labels_as_predict_does(fitted, postgres):
    sql = sw.export(fitted[0], "postgres", table="public.input")
    rows = postgres.run(sql)
    assert [column["name"] for column in postgres.columns] == [*NEW.column_names, "cluster"]
    require_same_labels([(row[0], row[-1]) for row in rows], fitted[1])


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark"])
def test_the_other_dialects_parse_as_one_select(fitted, dialect):
    (parsed,) = sqlglot.parse(sw.export(fitted[0], dialect), dialect)
    assert parsed.named_selects == ["*", "cluster"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"algorithm": "dbscan", "k": None}, "searching the run's own rows"),
        ({"algorithm": "agglomerative"}, "searching the run's own rows"),
        ({"reduce": "nmf", "components": 2, "scale": "minmax"}, "--reduce method"),
        ({"sql": "SELECT * REPLACE (2 * a AS a) FROM input"}, "'a' comes from the run's --sql"),
    ],
)
def test_what_sql_cannot_express_is_refused_with_the_reason(client, options, reason):
    with pytest.raises(sw.InputError, match=reason):
        sw.export(run(messy_table(0), **PLAIN | options))


def test_a_hierarchy_of_micro_clusters_on_the_globe(client, monkeypatch):
    monkeypatch.setattr("shoalwork.algorithms.cluster.agglomerative.MAX_LEAVES", 200)
    rng = np.random.default_rng(0)
    places = pd.DataFrame({"lat": rng.uniform(-80, 80, 3000), "lon": rng.uniform(-180, 180, 3000)})
    result = run(places, algorithm="agglomerative", linkage="average", metric="haversine", k=5)
    labelled = duckdb.connect().register("input", places[:300]).sql(sw.export(result)).df()
    assert labelled.cluster.tolist() == labels(result)[:300].tolist()


def test_duckdb_confuses_no_columns(client):
    frame = pd.DataFrame({"a": [1.0, 2.0, 10.0, 11.0, 12.0]})
    relabelled = duckdb.connect().register("input", frame.assign(cluster=77)).sql(sw.export(run(frame, k=2))).df()
    assert relabelled.to_dict("list") == {"a": frame.a.tolist(), "cluster": [1, 1, 0, 0, 0]}
    with pytest.raises(sw.InputError, match="differ only in case"):
        sw.export(run(frame.assign(A=frame.a**2), k=2))


def test_the_command_prints_a_query_for_a_named_table(client, tmp_path):
    frame = pd.DataFrame({"größe": [1.0, 2.0, 10.0, 11.0, 12.0]})
    result = run(frame, k=2, out=tmp_path / "out", sql='SELECT "größe" + 0 AS "größe" FROM input')
    printed = command("export", result.path, "--table", '"my table"', "--sql", "none", encoding="utf-8").stdout
    assert duckdb.connect().register("my table", frame).sql(printed).df().cluster.tolist() == [1, 1, 0, 0, 0]
    for table in ("a; DROP TABLE b", "a b c", ""):
        with pytest.raises(sw.InputError, match="not the name of a table"):
            sw.export(result, table=table, sql="none")
