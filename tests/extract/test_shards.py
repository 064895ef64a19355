import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import assert_same_store, run, run_json, start, wait_for
from support.stores import clips_of

from hico_eval import open_store
from hico_eval.errors import StoreError, UsageError
from hico_eval.extract.shards import Shard
from hico_eval.store.layout import Source
from hico_eval.store.writer import StoreWriter


@given(st.text(), st.integers(1, 50))
def test_every_id_is_in_exactly_one_shard(video_id, total):
    assert sum(Shard(number, total).holds(video_id) for number in range(total)) == 1


def test_shards_are_even_and_the_same_in_every_release():
    owners = [next(n for n in range(4) if Shard(n, 4).holds(f"{number}.mp4")) for number in range(4000)]
    assert max(Counter(owners).values()) < 1080
    assert owners[:8] == [1, 1, 0, 3, 2, 1, 2, 2]


@pytest.mark.parametrize("text", ["4/4", "1", "-1/4", "0/0", "a/b", "/4"])
def test_a_shard_that_does_not_exist_is_refused(text):
    with pytest.raises(UsageError, match="from 0"):
        Shard.parse(text)


def test_a_job_resumed_with_another_count_redoes_nothing(thumbnail_model, videos, tmp_path):
    arguments, store = ("--model", thumbnail_model, "--videos", videos, "-o"), tmp_path / "shards"
    first = run_json("hico-extract", *arguments, store, "--shard", "0/2")["extracted"]
    assert 0 < first < 6
    assert run_json("hico-store", "info", store)["shards_not_started"] == [1]
    later = [run_json("hico-extract", *arguments, store, "--shard", f"{number}/3") for number in range(3)]
    assert sum(report["extracted"] for report in later) == 6 - first
    assert "3 finished; 6 of their 6" in run("hico-store", "info", store).stdout
    run("hico-extract", *arguments, tmp_path / "whole.h5")
    assert_same_store(store, tmp_path / "whole.h5")


def test_info_shows_how_far_a_run_has_got(thumbnail_model, videos, tmp_path):
    process = start(
        "hico-extract", "--model", thumbnail_model, "--videos", videos, "-o", tmp_path / "s", "--stride", 0.001
    )
    wait_for(lambda: list(tmp_path.glob("s/.runs/*.json")))
    process.kill()
    process.communicate()
    (noted,) = run_json("hico-store", "info", tmp_path / "s")["runs"]
    assert (noted["state"], noted["videos"]) == ("running", 6)


def test_the_slurm_script_runs_its_shard(thumbnail_model, videos, tmp_path):
    script = Path(__file__).parents[2] / "extract/array.slurm"
    for task in "01":
        slurm = {
            "SLURM_ARRAY_TASK_ID": task,
            "SHARDS": "2",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        subprocess.run(["bash", script, thumbnail_model, videos, tmp_path / "s"], env=os.environ | slurm, check=True)
    assert len(open_store(tmp_path / "s")) == 6


def test_of_two_runs_that_begin_together_with_other_settings_one_gives_way(tmp_path):
    first, second = (StoreWriter(tmp_path, {"stride": stride}) for stride in (1, 2))
    first.add("a", clips_of([1]), Source())
    first.commit()
    second.add("b", clips_of([1]), Source())
    with pytest.raises(StoreError, match="stride 1, not 2"):
        second.commit()
    assert list(open_store(tmp_path)) == ["a"]
