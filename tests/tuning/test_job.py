import pytest

from stream_ecos.tuning.job import train_mask
from stream_ecos.tuning.journal import LabelledRows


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
    window = LabelledRows.of([{}] * 9, "aaaaaabbb", groups=groups)
    assert train_mask(window, split, has_classes=True).nonzero()[0].tolist() == train
