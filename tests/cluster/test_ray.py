"""On a real cluster of two nodes."""

import contextlib
import signal

import psutil
import pytest
from support.clusters import ray_cluster
from support.commands import assert_same_store, plain_contents, run, run_json, wait_for
from support.faults import Trials, ended, kill, launch
from support.videos import numbered_video

import hico_eval
from hico_eval.cluster.dispatch import slots_of


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as started:
        yield started


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return Trials(tmp_path_factory.mktemp("trials"))


def test_a_cluster_stores_what_a_local_run_does_and_names_bad_videos(cluster, thumbnail_model, videos, tmp_path):
    (videos / "empty.mp4").touch()
    arguments = ("--model", thumbnail_model, "--videos", videos, "-o")
    local = run_json("hico-extract", *arguments, tmp_path / "local.h5", status=3)
    there = run_json(
        "hico-extract", *arguments, tmp_path / "ray.h5", "--ray", cluster.address, status=3, env=cluster.environment
    )
    assert (there["extracted"], there["failed"], there["clips"]) == (6, local["failed"], local["clips"])
    assert_same_store(tmp_path / "ray.h5", tmp_path / "local.h5")


def test_a_killed_worker_or_lost_node_costs_no_video(cluster, trials):
    assert any(trials.killed_ray_worker("features.h5", cluster) for _ in range(10))
    assert trials.lost_ray_node("folder", cluster)
    cluster.add_node()


def test_a_video_that_kills_its_worker_fails_alone(cluster, thumbnail_model, videos, tmp_path):
    numbered_video(poison := videos / "a/poison.mp4", 6000)
    arguments = ("--model", thumbnail_model, "--stride", 0.01, "--videos", videos, "-o", tmp_path / "f.h5")
    process = launch("extract", *arguments, "--ray", cluster.address, env=cluster.environment)
    while process.poll() is None:
        for actor in cluster.actors():
            with contextlib.suppress(psutil.Error):
                if any(file.path == str(poison) for child in actor.children() for file in child.open_files()):
                    kill(actor)
    assert "killed or hung its worker 3 times" in ended(process, 3)
    assert len(plain_contents(tmp_path / "f.h5")) == 6
    assert list(hico_eval.open_store(tmp_path / "f.h5").failures) == ["a/poison.mp4"]


def test_a_local_instance_ends_with_its_run_which_then_resumes(trials):
    process = trials.underway(store := trials.fresh("local.h5"), "--ray", "local", share=0)
    family = psutil.Process(process.pid).children(recursive=True)
    listening = {c.laddr.ip for member in family for c in member.net_connections() if c.status == psutil.CONN_LISTEN}
    process.send_signal(signal.SIGTERM)
    ended(process, 128 + signal.SIGTERM, 0)
    wait_for(lambda: not [m for m in psutil.wait_procs(family, 0)[1] if m.status() != psutil.STATUS_ZOMBIE], 30)
    assert {address.removeprefix("::ffff:") for address in listening} <= {"127.0.0.1", "::1"}
    trials.finish(store)


def test_a_missing_gpu_or_a_bad_address_is_explained(cluster, thumbnail_model, videos, tmp_path):
    arguments = ("--model", thumbnail_model, "--videos", videos, "-o", tmp_path / "f.h5", "--ray")
    assert "HOST:PORT" in run("hico-extract", *arguments, "head", status=2).stderr
    refused = run("hico-extract", *arguments, cluster.address, "--device", "cuda", status=1, env=cluster.environment)
    assert "has no GPU" in refused.stderr


def test_each_gpu_or_group_of_cores_gets_an_actor():
    nodes = [
        {"NodeID": "gpus", "Alive": True, "Resources": {"CPU": 30, "GPU": 4}},
        {"NodeID": "cores", "Alive": True, "Resources": {"CPU": 12}},
        {"NodeID": "head", "Alive": True, "Resources": {}},
        {"NodeID": "dead", "Alive": False, "Resources": {"CPU": 8, "GPU": 1}},
    ]
    assert [(slot.node, slot.cores, slot.gpus) for slot in slots_of(nodes, True, None)] == [
        ("gpus", cores, 1) for cores in (7, 7, 8, 8)
    ]
    assert [slot.cores for slot in slots_of(nodes, False, None)] == [7, 7, 8, 8, 6, 6]
