"""What a reading remembers from the rows that are learned, and when that is enough to change its fields."""

from typing import Any

import numpy as np

from stream_ecos.rows.kernels.layout import (
    CANDIDATES,
    CATEGORY,
    CLOCK,
    CROWDING,
    HAS_TERMS,
    LARGEST_AMOUNT,
    LASTING,
    MISFIT,
    MISSING,
    NEVER_REPEATS,
    NEWCOMER,
    NUMBER,
    PROVEN,
    RECURRING,
    REVISE,
    ROOM,
    SPARSE,
    STRAY,
    SWEEP,
    TEXT,
    TURNED_SPARSE,
    UNREPEATED,
    WARN,
    WRONG_KIND,
    inlined,
    kernel,
)

_LONGEST_CODE, _WARN_EVERY = 16, 100_000
_ON_TRIAL = 32  # unproven fields that a model takes on sight


@inlined
def is_overturned(evidence: Any) -> bool:
    """The other kind has outnumbered all the values of the field's own, or has lasted."""
    return evidence["doubt"] >= MISFIT * min(evidence["fits"] + 4, LASTING)


@inlined
def is_abandoned(evidence: Any) -> bool:
    """The more values a field has had, the longer it may stay away."""
    return evidence["idle"] > 2 + evidence["fits"]


@inlined
def is_amount(value: Any) -> bool:
    return value.look == NUMBER and 0 <= value.cell <= LARGEST_AMOUNT


@inlined
def weigh_fit(evidence: Any, kind: int, value: Any, word: int) -> None:
    """Count a value of the field's kind. The reliefs leave a gap, so that a mixture does not flip to and fro.

    Numbers give way when a quarter of the values are assorted words, and categories when nine tenths are
    numbers or half are text. One word that keeps coming among numbers, like "unknown", says little.
    """
    evidence.fits, evidence.idle = min(evidence.fits + 1, LASTING), 0
    evidence.sparse &= evidence.fits < PROVEN and is_amount(value)
    relief = 4 * MISFIT if kind == TEXT else MISFIT // 3
    if kind == CATEGORY:
        relief = MISFIT if evidence.rival == TEXT else relief if word == evidence.word else 9 * MISFIT
        evidence.word = word
    evidence.doubt = max(evidence.doubt - relief, 0)
    if kind != CATEGORY and not evidence.doubt:
        evidence.rival = evidence.word = 0


@inlined
def weigh_misfit(evidence: Any, kind: int, rival: int, word: int, tally: np.ndarray) -> int:
    placeholder = kind != CATEGORY and kind != TEXT and word != 0 and word == evidence.word
    evidence.doubt += 1 if placeholder else MISFIT
    evidence.rival, evidence.idle = rival, 0
    if kind != CATEGORY:
        evidence.word = word
    reasons = REVISE if is_overturned(evidence) else 0
    if kind != CATEGORY and kind != TEXT:
        tally[WRONG_KIND] += 1
        reasons |= WARN if tally[WRONG_KIND] % _WARN_EVERY == 1 else 0
    return reasons


@inlined
def weigh_freshness(evidence: Any, word: np.ndarray, seen: bool) -> int:
    """Short codes, like those of flights, may take thousands of rows to come round. Other text should soon."""
    if seen and not evidence.freshness:
        return 0
    odd = len(word) > _LONGEST_CODE
    for byte in word[:_LONGEST_CODE]:
        odd |= (byte < 48) | (58 <= byte <= 64)
    before = evidence.freshness
    evidence.freshness = min(max(before + (32 if odd else 1) * (-10 if seen else 1), 0), 2 * UNREPEATED)
    return NEVER_REPEATS if before < UNREPEATED <= evidence.freshness else 0


@kernel
def welcome(row: np.ndarray, fields: np.ndarray, evidence: np.ndarray, tally: np.ndarray) -> tuple[int, int]:
    """Mark the names that would get a field on sight. Returns how many do, and how many do not.

    All of a first row's do. Later, few may be on trial at once, except while the rows keep bearing them out:
    half of them in a row, or a quarter if the new names cannot be sparse ones.
    """
    sparse, wanting, strays, borne_out, credit = tally[CROWDING] >= SPARSE, 0, 0, 0, 2
    for value in row:
        if value.slot >= 0:
            borne_out += evidence[fields[value.slot].number].fits < PROVEN
        elif value.look != MISSING:
            strays += 1
            credit = credit if is_amount(value) else 4
            wanting += not (sparse and is_amount(value))
    if not wanting:
        return 0, strays
    on_trial, first = 0, not tally[CROWDING]
    for each in evidence:
        on_trial += 0 < each.fits < PROVEN
        first &= not each.fits
    if not first and on_trial + wanting > _ON_TRIAL + credit * borne_out:
        return 0, strays
    for value in row:
        if value.slot == STRAY and value.look != MISSING and not (sparse and is_amount(value)):
            value.slot = NEWCOMER
    return wanting, strays - wanting


@inlined
def follow(value: Any, candidates: np.ndarray, tally: np.ndarray) -> int:
    """Count a stray name toward a field. An amount must be in four rows of five; others need only recur."""
    candidate = candidates[value.name & (CANDIDATES - 1)]
    mine = candidate.name == value.name
    fading = 4.0 if tally[HAS_TERMS] and is_amount(value) else 1 / 256
    score = max(candidate.score - fading * max(tally[CLOCK] - candidate.clock - 1, 0), 0.0)
    if mine or not score:
        candidate.name, candidate.clock, candidate.score = value.name, tally[CLOCK], min(score + 1, PROVEN)
        if candidate.score == PROVEN and tally[ROOM] > 0:
            value.slot, candidate.score = RECURRING, 0.0
            return REVISE
    return 0


@inlined
def end_row(crowded: bool, evidence: np.ndarray, tally: np.ndarray) -> int:
    """Move the clock on. A row is `crowded` if amounts in it found no column."""
    reasons, before = 0, tally[CROWDING]
    tally[CLOCK] += 1
    tally[CROWDING] = min(before + 1, 4 * SPARSE) if crowded and tally[HAS_TERMS] else max(before - 1, 0)
    if before < SPARSE <= tally[CROWDING]:
        reasons |= TURNED_SPARSE
    if tally[CLOCK] % SWEEP == 0:
        for each in evidence:
            if 0 < each.fits < LASTING:
                each.idle += 1
                reasons |= REVISE if is_abandoned(each) else 0
    return reasons
