"""Join a Ray cluster, or start one that only this user on this machine can reach."""

import logging
import os
import secrets
import signal
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hico_eval.errors import HicoError, UsageError
from hico_eval.machine import usable_cores

LOCAL = "local"
_CONNECT_S = 10


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield the `ray` module, which reads its settings when it is first imported."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    options: dict[str, Any] = {"address": address, "logging_level": logging.ERROR, "log_to_driver": False}
    with ExitStack() as stack:
        with ExitStack() as starting:
            if address == LOCAL:
                home = stack.enter_context(tempfile.TemporaryDirectory())
                starting.callback(os.environ.update, HOME=str(Path.home()))
                # Despite its name, this keeps Ray on loopback on every system.
                os.environ.update(private_settings(Path(home)), RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
                options |= {"include_dashboard": False, "num_cpus": usable_cores(), "object_store_memory": 2**30}
            elif address != "auto":
                _require_listener(address)
            starting.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))  # Ray takes it over.
            import ray

            try:
                ray.init(**options)
            except Exception as error:  # Its errors share no other base class.
                raise HicoError(f"Can't use Ray at {address}: {error}") from None
        stack.callback(ray.shutdown)
        yield ray


def private_settings(home: Path) -> dict[str, str]:
    """For a cluster that asks nothing of the network, and answers only to a new token."""
    # Without this file, Ray asks the clouds' metadata servers where it is, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(home), "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}


def _require_listener(address: str) -> None:
    """Ray itself keeps trying for many minutes."""
    try:
        where = urlsplit(f"//{address}")
        if "://" in address or not (where.hostname and where.port):
            raise ValueError
        socket.create_connection((where.hostname, where.port), _CONNECT_S).close()
    except ValueError:
        raise UsageError(f"--ray takes local, auto, or the HOST:PORT that ray start printed, not {address}.") from None
    except OSError as error:
        raise HicoError(f"No Ray cluster answers at {address}: {error}. Check it with ray status.") from None
