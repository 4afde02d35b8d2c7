"""Input from a web server."""

import itertools
import re
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fsspec.implementations.http import HTTPFileSystem
from numpy.testing import assert_array_equal

import shoalwork as sw
from support import blobs, labels, run

pytestmark = pytest.mark.usefixtures("client")


class WholeFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Ranges(WholeFiles):
    def do_GET(self):
        if "Range" not in self.headers:
            return super().do_GET()
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        part = Path(self.translate_path(self.path)).read_bytes()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)


@pytest.fixture
def serve(relay_to, tmp_path):
    servers = []

    def make(handler):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return relay_to(f"http://127.0.0.1:{server.server_port}")

    yield make
    for server in servers:
        server.shutdown()


@pytest.mark.parametrize("handler", [WholeFiles, Ranges])
@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.csv.zip"])
def test_any_server_gives_the_local_files_labels(serve, tmp_path, handler, name):
    # Larger than the 5 MB that fsspec fetches at once.
    frame = pd.DataFrame(blobs(250_000 if name == "a.parquet" else 100_000)[0], columns=list("xyz"))
    frame.to_parquet(tmp_path / name) if name == "a.parquet" else frame.to_csv(tmp_path / name, index=False)
    url = f"{serve(handler).url}/{name}"
    assert_array_equal(labels(run(url, clusters=4)), labels(run(tmp_path / name, clusters=4)))


@pytest.mark.parametrize(("handler", "sql"), [(WholeFiles, None), (Ranges, None), (Ranges, "FROM input WHERE x > 3")])
def test_a_503_in_place_of_any_request_is_retried(serve, tmp_path, monkeypatch, handler, sql):
    # Or else fsspec's own retries would hide ours.
    monkeypatch.setattr(HTTPFileSystem, "retries", property(lambda _: 0, lambda *_: None), raising=False)
    pd.DataFrame({"x": np.arange(50.0) ** 2}).to_parquet(tmp_path / "a.parquet")
    relay = serve(handler)
    expected = labels(run(f"{relay.url}/a.parquet", clusters=2, sql=sql))
    for failing in range(len(relay.seen)):
        count = itertools.count()
        relay.interfere = lambda _, count=count, failing=failing: 503 if next(count) - failing in (0, 1) else None
        assert_array_equal(labels(run(f"{relay.url}/a.parquet", clusters=2, sql=sql)), expected)


@pytest.mark.parametrize(("status", "message"), [(404, "Nothing was found at"), (403, "Cannot open .*status 403")])
def test_a_refusal_is_named(serve, status, message):
    relay = serve(Ranges)
    relay.interfere = lambda _: status
    with pytest.raises(sw.InputError, match=message):
        run(f"{relay.url}/a.parquet")


@pytest.mark.parametrize(("scheme", "module"), [("http", "fsspec.implementations.http"), ("s3", "s3fs")])
def test_a_missing_extra_is_named(monkeypatch, scheme, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, scheme, raising=False)
    with pytest.raises(sw.InputError, match=rf"pip install '\.\[{scheme}\]'"):
        run(f"{scheme}://127.0.0.1/a.parquet")
