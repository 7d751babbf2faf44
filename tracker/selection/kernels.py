"""The compiled inner loops of the logit. They release the GIL, so threads share the work.

Each kernel makes one pass over some rows of cases and gives, per row, the log of the logit's
denominator and the probability-weighted mean of every column, and adds the weighted second
moments of the columns to `second`. The likelihood, gradient and Hessian follow from those.
"""

import math

import numpy as np
from numba import njit

from tracker.arrays import Floats, Ints

TILE = 4
"""`_dots` takes rows in fours, so its arrays have this many spare rows at the end."""
UNAVAILABLE = -1e300
"""The utility of padding. Not -inf, which the kernels' fast arithmetic may assume absent."""

_kernel = njit(nogil=True, fastmath=True, cache=True, error_model="numpy")
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(12, -1, -1))
_LOG2_E = 1 / math.log(2)
_NEGLIGIBLE = -200.0


@_kernel
def _exp(value: float) -> float:
    """exp(value) for value ≤ 0, to rounding error, in a form that vectorises; libm's does not."""
    power = (value if value > _NEGLIGIBLE else _NEGLIGIBLE) * _LOG2_E
    whole = np.rint(power)
    fraction = power - whole
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * fraction + coefficient
    two_to_whole = np.int64((np.int32(whole) + 1023) << 52).view(np.float64)
    return series * two_to_whole if value > _NEGLIGIBLE else 0.0  # type: ignore[return-value]


@_kernel
def _dots(left: Floats, i: int, right: Floats, k: int, out: Floats) -> None:
    """out[i:i+4, k:k+4] = left[i:i+4] @ right[k:k+4].T, with the 16 sums held in registers."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
    for j in range(left.shape[1]):
        a0, a1, a2, a3 = left[i, j], left[i + 1, j], left[i + 2, j], left[i + 3, j]
        b0, b1, b2, b3 = right[k, j], right[k + 1, j], right[k + 2, j], right[k + 3, j]
        s00, s01, s02, s03 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2, s03 + a0 * b3
        s10, s11, s12, s13 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2, s13 + a1 * b3
        s20, s21, s22, s23 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2, s23 + a2 * b3
        s30, s31, s32, s33 = s30 + a3 * b0, s31 + a3 * b1, s32 + a3 * b2, s33 + a3 * b3
    sums = (s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33)
    for cell in range(TILE * TILE):
        out[i + cell // TILE, k + cell % TILE] = sums[cell]


@_kernel
def zone_pass(
    coefficients: Floats,
    column_profile: Ints,
    profiles: Floats,
    first_profile: Ints,
    offset: Floats,
    tables: Floats,
    factors: Floats,
    row_pattern: Ints,
    row_table: Ints,
    row_scale: Floats,
    row_weight: Floats,
    derivatives: bool,
    scratch: Floats,
    log_sums: Floats,
    means: Floats,
    second: Floats,
    totals: Floats,
) -> None:
    """One pass over grouped households that all face the same zones.

    Column c of row r in zone j is the product of three parts:

    - `factors[row_pattern[r], c]`, shared by a run of rows, their *pattern*;
    - `profiles[column_profile[c], j]`, shared by all rows;
    - `row_scale[r, m] * tables[row_table[r, m], j]`, the row's own *modulator* m, which serves
      the profiles from `first_profile[m]` up to `first_profile[m + 1]`. Modulator 0 is 1.

    Second moments, the costly part, are thus taken once per pattern and not once per row.
    """
    n_rows, n_modulators = row_table.shape
    n_columns, n_profiles, width = len(coefficients), first_profile[-1], len(offset)
    # Rows of `scratch`: utilities by modulator, then exponentials by modulator for a tile of
    # rows, then sums of probabilities by pair of modulators, then weighted profiles.
    tile_at = n_modulators
    sums_at = tile_at + n_modulators * TILE
    weighted = scratch[sums_at + n_modulators * (n_modulators + 1) // 2 :]
    exponentials = scratch[tile_at:sums_at]
    slopes = np.zeros(n_profiles)
    inverse_sums = np.zeros(TILE)
    tile_means = np.zeros((n_modulators * TILE, n_profiles + TILE))
    moments = np.zeros((n_profiles + TILE, n_profiles + TILE))
    profile_modulator = np.zeros(n_profiles, np.int64)
    for m in range(n_modulators):
        for p in range(first_profile[m], first_profile[m + 1]):
            profile_modulator[p] = m

    for row in range(n_rows):
        pattern, slot = row_pattern[row], row % TILE
        if row == 0 or pattern != row_pattern[row - 1]:
            for c in range(n_columns):
                slopes[column_profile[c]] += coefficients[c] * factors[pattern, c]
            _start_pattern(slopes, profiles, first_profile, offset, scratch)

        for j in range(width):
            exponentials[slot, j] = scratch[0, j]
        for m in range(1, n_modulators):
            scale, table = row_scale[row, m], row_table[row, m]
            for j in range(width):
                exponentials[slot, j] += scale * tables[table, j] * scratch[m, j]
        top, total = UNAVAILABLE, 0.0
        for j in range(width):
            top = exponentials[slot, j] if exponentials[slot, j] > top else top
        for j in range(width):
            exponentials[slot, j] = _exp(exponentials[slot, j] - top)
            total += exponentials[slot, j]
        log_sums[row] = top + math.log(total)
        inverse_sums[slot] = 1 / total
        share = row_weight[row] / total

        pair = sums_at
        for m in range(n_modulators if derivatives else 1):
            own, table = m * TILE + slot, row_table[row, m]
            if m > 0:
                for j in range(width):
                    exponentials[own, j] = exponentials[slot, j] * tables[table, j]
            for other in range(m + 1):
                scale = share * row_scale[row, m] * row_scale[row, other]
                table = row_table[row, other]
                for j in range(width):
                    scratch[pair, j] += scale * exponentials[own, j] * tables[table, j]
                pair += 1

        last = row == n_rows - 1
        if derivatives and (last or slot == TILE - 1):
            for m in range(n_modulators):
                for p in range(first_profile[m], first_profile[m + 1], TILE):
                    _dots(exponentials, m * TILE, profiles, p, tile_means)
            for s in range(slot + 1):
                r = row - slot + s
                for c in range(n_columns):
                    p = column_profile[c]
                    m = profile_modulator[p]
                    scale = factors[row_pattern[r], c] * row_scale[r, m] * inverse_sums[s]
                    means[r, c] = scale * tile_means[m * TILE + s, p]

        if last or row_pattern[row + 1] != pattern:
            for j in range(width):
                totals[j] += scratch[sums_at, j]
            if derivatives:
                _profile_moments(scratch[sums_at:], profiles, first_profile, weighted, moments)
                for c in range(n_columns):
                    factor, p = factors[pattern, c], column_profile[c]
                    if factor != 0:
                        for d in range(c + 1):
                            second[c, d] += (
                                factor * factors[pattern, d] * moments[p, column_profile[d]]
                            )
            for cleared in range(sums_at, pair):
                for j in range(width):
                    scratch[cleared, j] = 0.0


@_kernel
def _start_pattern(
    slopes: Floats, profiles: Floats, first_profile: Ints, offset: Floats, utilities: Floats
) -> None:
    """Per modulator, the utility that it multiplies. Uses up `slopes`."""
    for m in range(len(first_profile) - 1):
        kept = 1.0 if m == 0 else 0.0
        for j in range(len(offset)):
            utilities[m, j] = kept * offset[j]
        for p in range(first_profile[m], first_profile[m + 1]):
            slope, slopes[p] = slopes[p], 0.0
            for j in range(len(offset)):
                utilities[m, j] += slope * profiles[p, j]


@_kernel
def _profile_moments(
    sums: Floats, profiles: Floats, first_profile: Ints, weighted: Floats, moments: Floats
) -> None:
    """The lower triangle of Σ_j sums[pair of their modulators, j] × profile_p × profile_q."""
    n_modulators, n_profiles = len(first_profile) - 1, first_profile[-1]
    for other in range(n_modulators):
        for m in range(other, n_modulators):
            pair = m * (m + 1) // 2 + other
            for p in range(first_profile[m], first_profile[m + 1]):
                for j in range(profiles.shape[1]):
                    weighted[p, j] = sums[pair, j] * profiles[p, j]
        # A tile may spill into the next modulator's cells, which the next turn overwrites.
        for q in range(first_profile[other], first_profile[other + 1], TILE):
            for p in range(q, n_profiles, TILE):
                _dots(weighted, p, profiles, q, moments)


@_kernel
def long_pass(
    coefficients: Floats,
    columns: Ints,
    design: Floats,
    offset: Floats,
    case_starts: Ints,
    weights: Floats,
    derivatives: bool,
    scratch: Floats,
    log_sums: Floats,
    means: Floats,
    second: Floats,
    shares: Floats,
) -> None:
    """One pass over long-form cases, as many at a time as fit in a row of `scratch`."""
    n_cases, n_columns, width = len(weights), len(columns), scratch.shape[1]
    moments = np.zeros((n_columns + TILE, n_columns + TILE))
    roots = np.zeros(width)
    first = 0
    while first < n_cases:
        begin, stop = case_starts[first], first + 1
        while stop < n_cases and case_starts[stop + 1] - begin <= width:
            stop += 1
        end = case_starts[stop]
        block, block_offset = shares[begin:end], offset[begin:end]
        for j in range(len(block)):
            block[j] = block_offset[j]
        for c in range(n_columns):
            values, coefficient = design[columns[c], begin:end], coefficients[c]
            for j in range(len(block)):
                block[j] += coefficient * values[j]
        for case in range(first, stop):
            own, top = shares[case_starts[case] : case_starts[case + 1]], UNAVAILABLE
            for j in range(len(own)):
                top = own[j] if own[j] > top else top
            for j in range(len(own)):
                own[j] -= top
            log_sums[case] = top
        for j in range(len(block)):
            block[j] = _exp(block[j])
        for case in range(first, stop):
            own, total = shares[case_starts[case] : case_starts[case + 1]], 0.0
            for j in range(len(own)):
                total += own[j]
            log_sums[case] += math.log(total)
            scale = weights[case] / total
            for j in range(len(own)):
                own[j] *= scale
        if derivatives:
            for j in range(len(block)):
                roots[j] = math.sqrt(block[j])
            for c in range(n_columns):
                values = design[columns[c], begin:end]
                for j in range(len(block)):
                    scratch[c, j] = roots[j] * values[j]
                for j in range(len(block), width):
                    scratch[c, j] = 0.0
                for case in range(first, stop):
                    total = 0.0
                    low, high = case_starts[case] - begin, case_starts[case + 1] - begin
                    for at in range(np.uint64(low), np.uint64(high)):
                        total += block[at] * values[at]
                    means[case, c] = total / weights[case]
            for c in range(0, n_columns, TILE):
                for d in range(0, c + 1, TILE):
                    _dots(scratch, c, scratch, d, moments)
            for c in range(n_columns):
                for d in range(c + 1):
                    second[c, d] += moments[c, d]
        first = stop


@_kernel
def subtract_reference(values: Floats, case_starts: Ints, reference: Ints, out: Floats) -> None:
    """Each row's value less that of its case's reference row."""
    for case in range(len(reference)):
        own = values[reference[case]]
        for row in range(np.uint64(case_starts[case]), np.uint64(case_starts[case + 1])):
            out[row] = values[row] - own


def padded_width(count: int) -> int:
    """A row length that the vector loops cover with no remainder."""
    return -(-count // 32) * 32


def aligned_zeros(rows: int, width: int) -> Floats:
    """Zeros whose rows start on cache lines; wide loads that straddle two run at half speed."""
    spare = np.zeros(rows * width + 8)
    skip = -spare.ctypes.data % 64 // 8
    return spare[skip : skip + rows * width].reshape(rows, width)
