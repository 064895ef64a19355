"""Real Ray nodes and a real S3 server, on loopback."""

import contextlib
import logging
import os
import socket
import subprocess
import tempfile
import threading
from collections import deque
from pathlib import Path
from unittest import mock

import psutil

from hico_eval.cluster.connection import private_settings
from support.commands import command, wait_for


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Cluster:
    """Nodes of one core each, from `ray start`."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.address, self.nodes, self._folder = f"127.0.0.2:{self._port}", [], folder
        settings = private_settings(folder) | {"RAY_USAGE_STATS_ENABLED": "0"}
        # A lost node is then noticed in seconds.
        self.environment = os.environ | settings | {"RAY_health_check_period_ms": "1000"}

    def add_node(self):
        head = ("--head", "--port", self._port, "--include-dashboard=false", "--temp-dir", self._folder)
        common = (
            "--num-cpus",
            1,
            "--num-gpus",
            0,
            "--object-store-memory",
            2**28,
            "--min-worker-port",
            0,
            "--max-worker-port",
            0,
        )
        joining = ("--address", self.address) if self.nodes else head
        with (log := self._folder / f"{len(self.nodes)}.log").open("w") as output:
            arguments = command("ray", "start", *joining, *common, "--disable-usage-stats", "--block")
            arguments += ["--node-ip-address", f"127.0.0.{2 + len(self.nodes)}"]  # Ray swaps .1 for the public one.
            environment = self.environment | {"PYTHONUNBUFFERED": "1"}
            self.nodes.append(node := subprocess.Popen(arguments, stdout=output, stderr=output, env=environment))
        wait_for(lambda: "runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()

    def actors(self, nodes=None):
        """Those that are at work."""
        family = (child for node in nodes or self.nodes for child in _descendants(node))
        return [process for process in family if "ExtractingActor" in _title(process) and _descendants(process)]


def _descendants(process):
    with contextlib.suppress(psutil.Error):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def _title(process):
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


@contextlib.contextmanager
def ray_cluster(nodes=2):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Its sockets need a short path.
        cluster = Cluster(Path(folder))
        try:
            for _ in range(nodes):
                cluster.add_node()
            yield cluster
        finally:
            for node in cluster.nodes:
                kill_tree(node)


class Storage:
    """moto's S3, with listings of three keys a page, and with `refuse` to fail chosen requests."""

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self._s3, self.requests = DomainDispatcherApplication(create_backend_app), deque()
        self.refuse = lambda method, path: None

    def __call__(self, request, answer):
        method, path = request["REQUEST_METHOD"], request["PATH_INFO"]
        self.requests.append((method, path, request["QUERY_STRING"]))
        if status := self.refuse(method, path):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            answer(f"{status} Refused", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{'AccessDenied' if status == 403 else 'SlowDown'}</Code></Error>".encode()]
        return self._s3(request, answer)


@contextlib.contextmanager
def object_storage():
    import boto3
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, storage := Storage(), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}", "AWS_EC2_METADATA_DISABLED": "true"}
    settings |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
    with mock.patch.dict(os.environ, settings | {"MOTO_S3_DEFAULT_MAX_KEYS": "3"}):
        storage.client = boto3.client("s3")
        yield storage
    server.shutdown()
