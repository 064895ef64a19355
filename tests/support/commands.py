"""Run the installed commands as a user does."""

import json
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np


def command(name, *arguments):
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def run(name, *arguments, status=0, **options):
    done = subprocess.run(command(name, *arguments), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def run_json(name, *arguments, **options):
    return json.loads(run(name, *arguments, "--json", **options).stdout)


def start(name, *arguments):
    return subprocess.Popen(command(name, *arguments), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def plain_contents(store):
    """Each video's features, times and duration as plain h5py reads them. No video may be there twice."""
    contents = {}
    for path in sorted(store.glob("*.h5")) if store.is_dir() else [store]:
        with h5py.File(path) as file:
            offsets = file["offsets"][:]
            for at, video_id in enumerate(file["video_id"].asstr()):
                assert video_id not in contents
                rows = slice(offsets[at], offsets[at + 1])
                contents[video_id] = (file["features"][rows], file["times"][rows], file["duration"][at])
    return contents


def assert_same_store(first, second):
    np.testing.assert_equal(plain_contents(first), plain_contents(second))
