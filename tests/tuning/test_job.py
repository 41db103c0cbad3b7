import pytest

from stream_ecos.tuning.job import train_mask
from stream_ecos.tuning.journal import Chunk


@pytest.mark.parametrize(
    ("split", "groups", "train"),
    [
        ("chronological", "uvuvwwxxy", [0, 1, 2]),
        ("stratified", "uvuvwwxxy", [0, 1, 6]),
        ("grouped", "uvuvwwxxy", [0, 1, 2, 3]),
        ("grouped", "uuuuuuuuu", [0, 1, 2]),
    ],
)
def test_a_window_is_cut_by_time_class_or_whole_groups(split, groups, train):
    window = Chunk([{}] * 9, list("aaaaaabbb"), list(groups))
    assert train_mask(window, split, regression=False).nonzero()[0].tolist() == train
