import json
import os
import sys
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import s3fs
from distributed import Client, Security

from shoalwork.deploy.tls import throwaway_security
from support import blobs, labels, run, wait_for, write_parts


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    rows = blobs(1_000_000, 12, groups=9, spread=1)[0].astype(np.float32)
    return write_parts(tmp_path_factory.mktemp("faults") / "in", rows, 8)


@pytest.fixture(scope="session")
def undisturbed(table):
    return labels(run(table, clusters=9))


class RealCluster:
    """`dask scheduler` and `dask worker` processes on the loopback interface."""

    def __init__(self, start, folder, tls=(), security=None, host="127.0.0.1"):
        self._start, self._folder, self._tls, self.workers = start, folder, tls, []
        where = ["--host", host, "--port", 0, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        file = folder / "scheduler.json"
        self.scheduler = start(sys.executable, "-m", "dask", "scheduler", *where, "--scheduler-file", file, *tls)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, security=security, set_as_default=False)

    def add_worker(self, *prefix, host="127.0.0.1", python=sys.executable, **options):
        known = set(self.client.nthreads())
        words = ["--host", host, "--nthreads", 1, "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        words += ["--local-directory", self._folder, *self._tls]
        self.workers.append(self._start(*prefix, python, "-m", "dask", "worker", self.address, *words, **options))
        (self.workers[-1].address,) = wait_for(lambda: self._running() - known)
        return self.workers[-1]

    def _running(self):
        # Dask gives up retiring a worker while the only other one has registered but does not run yet.
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {address for address, worker in workers.items() if worker["status"] != "init"}


@pytest.fixture
def real_cluster(start, tmp_path):
    made = []

    def make(workers, **options):
        made.append(cluster := RealCluster(start, tmp_path, **options))
        for _ in range(workers):
            cluster.add_worker()
        return cluster

    yield make
    for cluster in made:
        cluster.client.close()


class Relay(ThreadingHTTPServer):
    """Passes requests on to a server on this machine, unless `interfere` answers with a status or with "hang up"."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.target, self.url = url.removeprefix("http://"), f"http://127.0.0.1:{self.server_port}"
        self.interfere, self.seen = lambda request: None, []

    def handle_error(self, request, address):
        """Clients that are killed leave in mid-request."""


class _Relaying(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((time.monotonic(), self.command, self.path))
        self.close_connection = True
        if (verdict := self.server.interfere(self)) == "hang up":
            return
        status, headers, content = verdict, [("Content-Length", "0")], b""
        if not verdict:
            link = HTTPConnection(self.server.target)
            link.request(self.command, self.path, body, dict(self.headers))
            answer = link.getresponse()
            status, headers, content = answer.status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        for name, value in {**dict(headers), "Connection": "close"}.items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@pytest.fixture
def relay_to():
    relays = []

    def make(url):
        relays.append(relay := Relay(url))
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        return relay

    yield make
    for relay in relays:
        relay.shutdown()
        relay.server_close()


@pytest.fixture
def relayed_s3(serve_s3, relay_to, monkeypatch):
    """The store itself, and the relay through which jobs reach it."""
    serve_s3("127.0.0.1")
    relay = relay_to(url := os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")  # or else botocore's own retries would hide ours
    s3fs.S3FileSystem.clear_instance_cache()
    return s3fs.S3FileSystem(endpoint_url=url, use_listings_cache=False), relay


@pytest.fixture
def tls_cluster(real_cluster, tmp_path):
    """A cluster of one worker, and the profile that reaches it."""
    keys, cert, key = throwaway_security(), tmp_path / "cert.pem", tmp_path / "key.pem"
    cert.write_text(keys.tls_ca_file)
    key.write_text(keys.tls_client_key)
    security = Security(
        require_encryption=True, tls_ca_file=str(cert), tls_client_cert=str(cert), tls_client_key=str(key)
    )
    cluster = real_cluster(
        1, tls=["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key], security=security
    )
    (profile := tmp_path / "there.toml").write_text(
        f'kind = "scheduler"\naddress = "{cluster.address}"\nca_file = "cert.pem"\ncert = "cert.pem"\nkey = "key.pem"'
    )
    return cluster, profile
