import shutil
import socket
import subprocess
import sys

import psutil
import pytest
import s3fs
from distributed import Client, LocalCluster
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from support import COMMAND, SECRET, wait_for

settings.register_profile(
    "quick", max_examples=30, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def _shared_client():
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, memory_limit=0, **where) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(_shared_client):
    """A real two-worker cluster, current for this test, which jobs then use instead of starting their own."""
    with _shared_client.as_current():
        yield _shared_client


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def start(tmp_path):
    """Starts processes that are killed, with their children, when the test ends."""
    started = []

    def start_one(*words, **options):
        words = [*COMMAND, *words[1:]] if words[0] == "shoalwork" else words
        started.append(psutil.Popen(list(map(str, words)), text=True, **{"stderr": subprocess.DEVNULL} | options))
        return started[-1]

    yield start_one
    for process in started:
        if process.poll() is None:
            for member in (*process.children(recursive=True), process):
                member.kill()


@pytest.fixture
def serve_s3(start, monkeypatch):
    def serve(host):
        with socket.create_server((host, 0)) as spare:
            port = spare.getsockname()[1]
        start(sys.executable, "-m", "moto.server", "-H", host, "-p", port, stdout=subprocess.DEVNULL)
        wait_for(lambda: socket.socket().connect_ex((host, port)) == 0)
        settings = {"ENDPOINT_URL": f"http://{host}:{port}", "ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": SECRET}
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("no_proxy", host)
        s3fs.S3FileSystem.clear_instance_cache()
        (store := s3fs.S3FileSystem()).mkdir("bucket")
        return store

    return serve
