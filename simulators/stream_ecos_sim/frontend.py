"""From audio to the paper's input: three consecutive frames of 26 mel bands, all inside one phone."""

from collections.abc import Iterable
from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np

RATE = 16_000
WINDOW = 400
HOP = 160
FFT_SIZE = 512
BANDS = 26
STEPS = 3
NAMES = [f"t{step}_m{band}" for step in range(STEPS) for band in range(BANDS)]


class Phone(NamedTuple):
    start: float
    end: float
    """In seconds."""
    label: str


@cache
def _mel_filters() -> np.ndarray:
    """Bins by bands: triangles evenly spaced on the HTK scale, `2595 log10(1 + f / 700)`."""
    edges = 700 * (np.geomspace(1, 1 + RATE / 2 / 700, BANDS + 2) - 1)
    bins = np.fft.rfftfreq(FFT_SIZE, 1 / RATE)
    return np.stack([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)], axis=1)


def log_mel(samples: np.ndarray, rate: int) -> np.ndarray:
    """Frames by bands of `ln(energy + 1)`, for mono `samples` on the 16-bit scale at any `rate`."""
    if rate != RATE:
        from scipy.signal import resample_poly

        samples = resample_poly(samples, RATE // gcd(RATE, rate), rate // gcd(RATE, rate))
    if len(samples) < WINDOW:
        return np.empty((0, BANDS))
    frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW)[::HOP]
    energies = [
        np.abs(np.fft.rfft(frames[start : start + 1024] * np.hamming(WINDOW), FFT_SIZE)) ** 2 @ _mel_filters()
        for start in range(0, len(frames), 1024)
    ]
    return np.log1p(np.concatenate(energies))


def phone_rows(frames: np.ndarray, phones: Iterable[Phone]) -> tuple[np.ndarray, list[str]]:
    """Rows of 78 values and their labels. A frame belongs to the phone in which it starts, and to one row."""
    firsts: list[int] = []
    labels: list[str] = []
    for phone in phones:
        start, end = (round(seconds * RATE / HOP) for seconds in phone[:2])
        starts = range(max(start, 0), min(end, len(frames)) - STEPS + 1, STEPS)
        firsts += starts
        labels += [phone.label] * len(starts)
    return frames[np.add.outer(np.array(firsts, int), np.arange(STEPS))].reshape(-1, len(NAMES)), labels
