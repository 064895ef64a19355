"""hico-serve."""

import os
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter

from hico_eval.cli.shell import new_app, run
from hico_eval.errors import require_extra
from hico_eval.server import Limits

app = new_app("hico-serve")
USUAL_LIMITS = Limits()


@app.default
def serve(
    *,
    feats: str,
    model: str | None = None,
    videos: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    device: str = "auto",
    limits: Annotated[Limits, Parameter(name="*", group="Limits")] = USUAL_LIMITS,
) -> None:
    """Serve a store over HTTP, with search and a web page. Set HICO_TOKEN to require a token.

    Example: hico-serve --feats features.h5 --model s3dg.onnx --videos my_videos/

    Parameters
    ----------
    feats
        The store. What an extraction adds to it appears within seconds.
    model
        The model that made it, so that new videos can be sent.
    videos
        The folder that it was extracted from, for thumbnails and playback.
    host
        Any but loopback needs HICO_TOKEN.
    port
        0 takes a free one.
    device
        Where the model runs: auto, cpu, cuda or cuda:N.
    """
    require_extra("serve", "fastapi", "uvicorn", "prometheus_client")
    from hico_eval.server.app import serve

    token = os.environ.get("HICO_TOKEN") or None
    with suppress(KeyboardInterrupt):  # Being stopped is how a server ends well.
        serve(feats, model=model, videos=videos, host=host, port=port, token=token, device=device, limits=limits)


def main() -> None:
    run(app)
