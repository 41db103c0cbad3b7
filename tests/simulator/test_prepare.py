import numpy as np
import pytest
import soundfile
from praatio import textgrid

from stream_ecos.errors import InputError
from stream_ecos.tables import read_table
from stream_ecos_sim.frontend import BANDS, NAMES, Phone, log_mel, phone_rows
from stream_ecos_sim.prepare import find_recordings, recording_frames, write_frames

PHONES = [(0.0, 0.1, "sil"), (0.1, 0.25, "IH"), (0.25, 0.4, "S")]


def tone(hertz, rate, seconds=0.5):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)


def record(path, rate=16_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.stack([tone(1000, rate)] * 2, axis=1), rate)


def lines(pattern, unit=1):
    return "".join(pattern.format(start * unit, end * unit, label) + "\n" for start, end, label in PHONES)


def prepared(folder):
    write_frames(map(recording_frames, find_recordings(folder)[0]), folder / "out.parquet")
    return read_table(folder / "out.parquet", drop=["speaker", "utterance"])


def test_a_frame_matches_the_definition():
    samples = np.random.default_rng(0).normal(0, 1000, 720)
    times = np.arange(400)
    windowed = samples[160:560] * (0.54 - 0.46 * np.cos(2 * np.pi * times / 399))
    power = [abs(np.sum(windowed * np.exp(-2j * np.pi * k * times / 512))) ** 2 for k in range(257)]
    edges = 700 * (10 ** (np.linspace(0, 2595 * np.log10(1 + 8000 / 700), 28) / 2595) - 1)
    hertz = np.arange(257) * 16_000 / 512
    expected = [
        np.log(
            1 + np.maximum(0, np.minimum((hertz - low) / (mid - low), (high - hertz) / (high - mid))) @ power
        )
        for low, mid, high in zip(edges, edges[1:], edges[2:], strict=False)
    ]
    frames = log_mel(samples, 16_000)
    assert frames.shape == (3, BANDS)
    np.testing.assert_allclose(frames[1], expected)


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100])
def test_the_sample_rate_does_not_move_a_tone(rate):
    expected, found = (log_mel(32768 * tone(1000, r), r)[10] for r in (16_000, rate))
    assert found.argmax() == expected.argmax()
    assert found.max() == pytest.approx(expected.max(), abs=0.02)


def test_rows_stay_inside_their_phone():
    frames = np.arange(12.0)[:, None].repeat(BANDS, axis=1)
    rows, labels = phone_rows(
        frames, [Phone(0, 0.07, "a"), Phone(0.07, 0.09, "short"), Phone(0.09, 0.2, "b")]
    )
    assert (rows[:, ::BANDS].tolist(), labels) == ([[0, 1, 2], [3, 4, 5], [9, 10, 11]], ["a", "a", "b"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("wav/one.PHN", lines("{:.0f} {:.0f} {}", 22_050)),
        ("wav/one.lab", lines("{:.0f} {:.0f} {} -3.5", 1e7)),
        ("wav/one.lab", lines("{}\t{}\t{}\r")),
        ("lab/one.lab", "separator ;\n#\n" + lines("{1} 125 {2}")),
        ("wav/one.csv", "Begin,End,Label,Type\n0,0.4,is,words\n" + lines("{},{},{},phones")),
        ("all.csv", "wav;phone;start_s;end_s\n" + lines("wav\\one;{2};{0};{1}").replace(".", ",")),
    ],
)
def test_each_alignment_format_gives_the_same_rows(tmp_path, name, text):
    record(tmp_path / "anna" / "wav" / "one.WAV", 22_050)
    (tmp_path / "anna" / "lab").mkdir()
    (tmp_path / "anna" / name).write_bytes(text.encode())
    table = prepared(tmp_path)
    assert (table.names, table.labels) == (NAMES, ["IH"] * 5 + ["S"] * 5)
    assert set(table.column("speaker")) == {"anna"}


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_wins_over_the_transcript_beside_it(tmp_path, form):
    record(tmp_path / "one.flac")
    record(tmp_path / "unaligned.wav")
    (tmp_path / "one.lab").write_text("it is")
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("words", [(0.1, 0.4, "is")], 0, 0.5))
    grid.addTier(textgrid.IntervalTier("phones", PHONES, 0, 0.5))
    grid.save(str(tmp_path / "one.TextGrid"), form, True)
    assert "left out 1 recording(s)" in find_recordings(tmp_path)[1][0]
    assert prepared(tmp_path).labels == ["IH"] * 5 + ["S"] * 5


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("one.lab", "it is", "line 1 of .* is not 'start end phone'"),
        ("one.lab", lines("{} {} {}", 1000), "check the unit"),
        ("one.phn", lines("{} {} {}"), "no named phone lasts"),
        ("one.TextGrid", "nonsense", "as a TextGrid"),
        ("one.csv", "phone,start\nIH,0\n", "no column 'end'"),
        ("one.csv", "phone,start,end\nIH,0,0.1\nS,,0.2\n", "'start' must hold a number in data row 2"),
        ("one.phn", "\n", "one.phn is empty"),
        ("other.txt", "", "no recording .* has an alignment"),
    ],
)
def test_a_bad_alignment_names_its_cause(tmp_path, name, text, cause):
    record(tmp_path / "one.wav")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        prepared(tmp_path)
