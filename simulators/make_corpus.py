"""Make the bundled corpus: `python simulators/make_corpus.py`. It needs the espeak-ng library.

The speech is synthetic, and the labels are the synthesiser's own record of where it put each phoneme.
"""

import ctypes
import ctypes.util
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from stream_ecos_sim.corpus import CORPUS
from stream_ecos_sim.frontend import Phone
from stream_ecos_sim.prepare import frames_table, write_frames

VOICES = {
    "m3": 1.0,
    "f2": 1.12,
    "klatt": 0.88,
    "f4": 1.24,
    "m7": 0.8,
    "Annie": 1.06,
    "klatt4": 1.3,
    "f5": 0.72,
}
"""How much faster than it was made each voice is played, as if by a shorter or longer vocal tract.

espeak-ng's voices share one set of formants, and without this are far more alike than people are.
"""
ROWS_A_VOICE = 4500
NOISE_DB = 30
"""How far white noise lies below each utterance. Without it, silences would be exactly zero."""

WORDS = (
    "the|a|this|that|every|one|your|his|another|which",
    "big|red|happy|thin|yellow|good|young|brown|noisy|shy|usual|large|cheap|bad|wet|little|smooth|heavy|quick",
    "cat|pig|hen|boy|judge|teacher|cook|man|king|sheep|mouse|father|witch|goat|friend|nurse|author|fish|zebra",
    "pushed|found|sold|enjoyed|measured|had|hid|fed|chose|washed|brought|gave|kept|joined|packed|threw|built",
    "three|some|those|many|five|both|ten|six|our|few",
    "books|bags|pens|toys|shoes|chairs|rings|apples|eggs|houses|dishes|jars|maps|beds|coins|treasures|things",
    "in|at|near|behind|with|under|beside|without|along",
    "the garage|the path|the village|the shed|the kitchen|a van|the church|the woods|the south|a long hall",
)
_SPELLINGS = """
    AA A: 0, AE a aa, AH V @ @2 @5 a#, AO O: O O2, AW aU, AY aI, EH E, ER 3 3:, EY eI, IH I I2 I#, IY i: i,
    OW oU, OY OI, UH U, UW u:, B b, CH tS, D d, DH D, F f, G g, HH h, JH dZ, K k, L l @L, M m, N n, NG N,
    P p, R r r-, S s, SH S, T t t# t2, TH T, V v, W w, Y j, Z z, ZH Z
"""
ARPABET = {name: phone for phone, *names in map(str.split, _SPELLINGS.split(",")) for name in names}
"""espeak-ng's American phonemes. Pauses and vowels fused with an R have no entry, and are left out."""

_SYNCHRONOUS, _PHONEME_EVENTS, _PHONEME = 2, 1, 7
_SPEED, _VOLUME, _PITCH = 1, 2, 3


class _Event(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("type", "message", "place", "length", "milliseconds", "sample")),
        ("user_data", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    )


_Listener = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event)
)


def speak(espeak: ctypes.CDLL, text: str) -> tuple[np.ndarray, list[Phone]]:
    samples: list[int] = []
    marks: list[tuple[float, str]] = []

    def hear(wave: "ctypes._Pointer[ctypes.c_short]", count: int, events: "ctypes._Pointer[_Event]") -> int:
        samples.extend(wave[:count] if count else [])
        index = 0
        while (event := events[index]).type:
            if event.type == _PHONEME:
                marks.append((event.milliseconds / 1000, event.name.decode()))
            index += 1
        return 0

    listener = _Listener(hear)
    espeak.espeak_SetSynthCallback(listener)
    espeak.espeak_Synth(text.encode(), ctypes.c_size_t(len(text) + 1), 0, 1, 0, 0, None, None)
    phones = [Phone(start, end, ARPABET.get(name, "")) for (start, name), (end, _) in pairwise(marks)]
    return np.array(samples, float), phones


def utterances() -> Iterator[pa.Table]:
    library = ctypes.util.find_library("espeak-ng")
    if not library:
        raise SystemExit("install espeak-ng first")
    espeak = ctypes.CDLL(library)
    rate = espeak.espeak_Initialize(_SYNCHRONOUS, 0, None, _PHONEME_EVENTS)
    random = np.random.default_rng(0)
    for voice, pace in VOICES.items():
        if espeak.espeak_SetVoiceByName(f"en-us+{voice}".encode()):
            raise SystemExit(f"espeak-ng has no voice {voice}")
        rows = number = 0
        while rows < ROWS_A_VOICE:
            for parameter, low, high in (
                (_SPEED, int(140 // pace), int(190 // pace)),
                (_VOLUME, 70, 100),
                (_PITCH, 40, 60),
            ):
                espeak.espeak_SetParameter(parameter, int(random.integers(low, high)), 0)
            samples, phones = speak(espeak, " ".join(random.choice(slot.split("|")) for slot in WORDS))
            samples += random.normal(0, samples.std() * 10 ** (-NOISE_DB / 20), len(samples))
            phones = [Phone(start / pace, end / pace, label) for start, end, label in phones]
            name = voice.lower()
            table = frames_table(samples, round(rate * pace), phones, name, f"{name}/{number}", decimals=1)
            rows, number = rows + len(table), number + 1
            yield table


if __name__ == "__main__":
    print(f"wrote {write_frames(utterances(), CORPUS):,} rows to {CORPUS}")
