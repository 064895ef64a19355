import os
import re
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.commands import command, wait_for


@contextmanager
def serving(*arguments, token=""):
    """A real hico-serve on a free loopback port. It must stop cleanly, having logged no traceback and no token."""
    with tempfile.NamedTemporaryFile() as log:
        environment = os.environ | {"HICO_TOKEN": token}
        process = subprocess.Popen(command("hico-serve", "--port", 0, *arguments), stderr=log, env=environment)
        try:
            wait_for(lambda: "http://" in Path(log.name).read_text() or process.poll() is not None)
            assert process.poll() is None, Path(log.name).read_text()
            yield re.search(r"http://\S+", Path(log.name).read_text())[0]
            process.send_signal(signal.SIGTERM)
            status, text = process.wait(30), Path(log.name).read_text()
            assert status == 0 and "Traceback" not in text and not (token and token in text), text
        finally:
            process.kill()
            process.wait()
