"""The long form of the tests' fault suite. After each fault, the same command must end with an unbroken run's store."""

import sys
import tempfile
from itertools import count
from pathlib import Path

from harness import main, report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.clusters import ray_cluster
from support.faults import FORMS, Trials


def cause(fault, times, *arguments, forms=FORMS):
    """A fault that came after its run had ended is not counted."""
    with tempfile.TemporaryDirectory() as folder:
        trials, landed, broken = Trials(Path(folder), seed=fault), 0, 0
        for tried in count():
            if landed == times or tried == 5 * times:
                break
            try:
                landed += getattr(trials, fault)(forms[landed % len(forms)], *arguments)
            except Exception as error:
                landed, broken = landed + 1, broken + 1
                print(f"{fault}, try {tried}: {error!r}")
    report(f"{fault.replace('_', ' ')}: faults caused", landed, at_least=times)
    report("  stores that differ from an unbroken run's", broken, at_most=0)


def kills():
    cause("killed_parent", 140)
    cause("killed_decoder", 40)


def ray():
    with ray_cluster() as cluster:
        cause("killed_ray_worker", 20, cluster)
        for form in FORMS:
            cause("lost_ray_node", 1, cluster, forms=[form])
            cluster.add_node()


def disks():
    for fault in ("full_disk", "read_only_folder", "removed_video", "rewritten_video"):
        cause(fault, 6)


def upkeep():
    cause("overlapping_writers", 6, forms=["folder"])
    cause("killed_merge", 10)
    cause("killed_compaction", 10, forms=["folder"])


if __name__ == "__main__":
    main(__doc__, kills, ray, disks, upkeep)
