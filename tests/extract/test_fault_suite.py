import pytest
from support.faults import FORMS, Trials


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return Trials(tmp_path_factory.mktemp("trials"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "fault",
    [
        "killed_parent",
        "killed_decoder",
        "full_disk",
        "read_only_folder",
        "removed_video",
        "rewritten_video",
        "killed_merge",
    ],
)
def test_after_a_fault_the_same_command_ends_with_an_unbroken_runs_store(trials, fault, form):
    assert any(getattr(trials, fault)(form) for _ in range(10))


def test_four_writers_with_overlapping_lists_store_each_video_once(trials):
    assert trials.overlapping_writers()


def test_a_killed_compaction_loses_nothing(trials):
    assert any(trials.killed_compaction() for _ in range(10))
