"""Seeded faults in real runs. After each, the same command must end with an unbroken run's store.

The tests cause each a few times, and benchmarks/faults.py many times.
"""

import contextlib
import ctypes
import os
import random
import resource
import shutil
import subprocess
import sys
import time

import psutil

import hico_eval
from hico_eval.store.layout import store_files
from support.clusters import kill_tree
from support.commands import assert_same_store, plain_contents, run, wait_for
from support.models import save_thumbnail_model
from support.stores import RECIPE, save_store
from support.videos import numbered_video

FORMS = ("features.h5", "folder")
# Committing and merging all the time, so that most kills land in one or the other.
_HASTY = """
import sys
from hico_eval.store import rewriting, unfinished, writer
writer.COMMIT_EVERY_S, writer._MERGE_WIDTH, unfinished._SAVE_AFTER_S, rewriting.LARGEST_PART_BYTES = 0.01, 3, 0, 2**22
getattr(__import__("hico_eval.cli", fromlist=[name := sys.argv.pop(1)]), name).main()
"""
_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE = 24, 1


def launch(name, *arguments, **options):
    arguments = [sys.executable, "-c", _HASTY, name, *map(str, arguments)]
    return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def ended(process, *statuses):
    messages = process.communicate(timeout=240)[1]
    assert process.returncode in statuses and "Traceback" not in messages, (process.returncode, messages)
    return messages


def kill(victim):
    with contextlib.suppress(psutil.NoSuchProcess):
        victim.kill()


class Trials:
    def __init__(self, folder, seed=0):
        self.folder, self.random, self.videos = folder, random.Random(seed), folder / "videos"
        for number in range(16):
            numbered_video(self.videos / f"{number:02}.mp4", 100 + 40 * number, first=1000 * number)
        self.settings = ("--model", save_thumbnail_model(folder / "m.onnx", 1, 25.0, 64), "--stride", 0.04)
        process = self.extract(self.fresh("unbroken.h5"))
        wait_for(lambda: store_files(folder / "unbroken.h5"))
        began = time.monotonic()
        ended(process, 0)
        self.seconds = time.monotonic() - began

    def fresh(self, name):
        for path in self.folder.glob(f"{name}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return self.folder / name

    def extract(self, store, *more, videos=None, **options):
        return launch("extract", *self.settings, "--videos", videos or self.videos, "-o", store, *more, **options)

    def underway(self, store, *more, share=1.0, **options):
        """A run at a random moment after its first commit."""
        process = self.extract(store, *more, **options)
        wait_for(lambda: store_files(store) or process.poll() is not None)
        time.sleep(self.random.uniform(0, share * self.seconds))
        return process

    def finish(self, store, *more, **options):
        ended(self.extract(store, *more, **options), 0)
        assert_same_store(store, self.folder / "unbroken.h5")

    def killed_parent(self, form):
        """Each of these returns whether the fault came before the run's end."""
        process = self.underway(store := self.fresh(form))
        before = set(hico_eval.open_store(store))
        process.kill()
        ended(process, 0, -9)
        with hico_eval.open_store(store) as after:
            assert before <= {video_id for video_id, clips in after.items() if len(clips.features)}
        self.finish(store)
        return process.returncode == -9

    def killed_decoder(self, form):
        process = self.underway(store := self.fresh(form), share=0.7)
        with contextlib.suppress(psutil.NoSuchProcess, IndexError):
            kill(self.random.choice(psutil.Process(process.pid).children()))
        ended(process, 0, 3)
        self.finish(store)
        return process.returncode == 3

    def killed_ray_worker(self, form, cluster):
        process = self.underway(store := self.fresh(form), "--ray", cluster.address, share=0.4, env=cluster.environment)
        with contextlib.suppress(IndexError):
            kill(self.random.choice(cluster.actors()))
        messages = ended(process, 0)
        assert_same_store(store, self.folder / "unbroken.h5")
        return "worker was lost" in messages

    def lost_ray_node(self, form, cluster):
        process = self.extract(store := self.fresh(form), "--ray", cluster.address, env=cluster.environment)
        wait_for(lambda: cluster.actors(cluster.nodes[-1:]) or process.poll() is not None)
        kill_tree(cluster.nodes[-1])
        messages = ended(process, 0)
        assert_same_store(store, self.folder / "unbroken.h5")
        return "was lost" in messages

    def full_disk(self, form):
        room = self.random.randrange(10_000, 1_500_000)
        limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))}
        process = self.extract(store := self.fresh(form), **limit)
        assert "What was stored is safe" in ended(process, 1)
        self.finish(store)
        return True

    def read_only_folder(self, form):
        (home := self.fresh("locked")).mkdir()
        # Without this capability, root is held to permissions like anyone.
        plain = {"preexec_fn": lambda: ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, _CAP_DAC_OVERRIDE)}
        process = self.underway(store := home / form, share=0.3, **plain)
        for folder in (folders := [path for path, _, _ in home.walk()]):
            with contextlib.suppress(FileNotFoundError):
                folder.chmod(0o555)
        messages = ended(process, 0, 1)
        for folder in filter(os.path.exists, folders):
            folder.chmod(0o755)
        self.finish(store)
        return "Permission denied" in messages

    def removed_video(self, form):
        process = self.underway(store := self.fresh(form), share=0.3)
        away = (video := self.videos / "15.mp4").rename(self.folder / "away")
        ended(process, 0, 3)
        away.rename(video)
        self.finish(store)
        return process.returncode == 3

    def rewritten_video(self, form):
        """It is another video when the run begins, and is written over in place, slowly."""
        content = (video := self.videos / f"{self.random.randrange(16):02}.mp4").read_bytes()
        numbered_video(video, 600, first=30_000)
        process = self.underway(store := self.fresh(form), share=0.5)
        with video.open("wb", buffering=0) as file:
            file.write(content[: len(content) // 2])
            time.sleep(0.2 * self.seconds)
            file.write(content[len(content) // 2 :])
        ended(process, 0, 3)
        self.finish(store)
        return True

    def overlapping_writers(self, form="folder"):
        names, store, writers = sorted(path.name for path in self.videos.iterdir()), self.fresh(form), []
        for number in range(4):
            (listed := self.videos / f"{number}.txt").write_text(
                "\n".join({*names[number::4], *self.random.sample(names, 8)})
            )
            writers.append(self.extract(store, videos=listed))
        for process in writers:
            ended(process, 0)
        for listed in self.videos.glob("*.txt"):
            listed.unlink()
        assert_same_store(store, self.folder / "unbroken.h5")
        return True

    def killed_merge(self, form):
        sources, store = self._many_parts(), self.fresh(form)
        hit = self._killed_while_writing(self.folder, "merge", sources, "-o", store)
        ended(launch("store", "merge", sources, "-o", store), 0)
        assert_same_store(store, sources)
        return hit

    def killed_compaction(self, form="folder"):
        shutil.copytree(sources := self._many_parts(), store := self.fresh(form))
        hit = self._killed_while_writing(store, "compact", store)
        assert run("hico-store", "verify", store).returncode == 0
        assert set(hico_eval.open_store(store)) == set(plain_contents(sources))
        ended(launch("store", "compact", store), 0)
        assert_same_store(store, sources)
        return hit

    def _many_parts(self):
        if not (store := self.folder / "many").exists():
            for number in range(12):
                save_store(store, {f"{number}-{at}": [[number, at] * 2048] * 10 for at in range(10)})
        assert hico_eval.open_store(store).recipe == RECIPE
        return store

    def _killed_while_writing(self, folder, *arguments):
        old = set(folder.rglob("*.draft"))
        process = launch("store", *arguments)
        while process.poll() is None and not set(folder.rglob("*.draft")) - old:
            time.sleep(0.001)
        time.sleep(self.random.uniform(0, 0.05))
        process.kill()
        ended(process, 0, -9)
        return process.returncode == -9
