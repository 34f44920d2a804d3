"""Draws and mutates a disturbance that has a value at each step. Arrays are (tests, steps, channels) in [0, 1].

Slow, large and rhythmic disturbances move a plant; independent noise at each step mostly cancels out.
"""

import numpy as np

Rng = np.random.Generator
_MOST_PIECES = 24


def draw(count: int, steps: int, channels: int, rng: Rng) -> np.ndarray:
    """Return piecewise constant signals and square waves, most of them switching between the ends of the range."""
    pieces = _log_uniform(1, min(steps, _MOST_PIECES), count, rng)
    piece = (np.arange(steps) / steps * pieces + rng.random((count, 1))).astype(int)
    levels = rng.random((count, piece.max() + 1, channels), np.float32)
    levels = np.where(_chance(0.7, count, rng), levels.round(), levels)
    stepped = levels[np.arange(count)[:, None], piece]
    return np.where(_chance(0.3, count, rng), _square_waves(count, steps, channels, rng), stepped)


def mutate(series: np.ndarray, donors: np.ndarray, traces: np.ndarray, rng: Rng) -> np.ndarray:
    """Apply one random move to each series.

    Args:
        donors: Other good series, to take stretches from.
        traces: (tests, steps, any): what the plant and the policy did in each series' own episode.
    """
    result, kinds = series.copy(), rng.choice(6, len(series), p=[0.4, 0.08, 0.12, 0.1, 0.08, 0.22])
    for kind, rows in ((kind, np.flatnonzero(kinds == kind)) for kind in np.unique(kinds).tolist()):
        own, (count, steps, channels) = series[rows], (len(rows), *series.shape[1:])
        match kind:
            case 0:
                levels = rng.random((count, 1, channels), np.float32)
                new, shortest = np.where(_chance(0.85, count, rng), levels.round(), levels), 1 / 40
            case 1:
                new, shortest = draw(count, steps, channels, rng), 1 / 4
            case 2:
                new, shortest = donors[rows], 1 / 8
            case 3:
                shifts = _log_uniform(1, max(2, steps / 4), count, rng) * rng.choice([-1, 1], (count, 1))
                new, shortest = shifted(own, shifts.astype(int)), 1 / 2
            case 4:
                new, shortest = 0.5 + (own - 0.5) * _log_uniform(0.7, 20, count, rng)[..., None], 1
            case _:
                new, shortest = _feedback(traces[rows], channels, rng), 1 / 2
        result[rows] = np.where(_stretches(count, steps, channels, shortest, rng), new, own).clip(0, 1)
    return result


def shifted(series: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Move each series later by (tests, 1) steps, repeating its first or last value."""
    steps = series.shape[1]
    return np.asarray(series[np.arange(len(series))[:, None], (np.arange(steps) - later).clip(0, steps - 1)])


def _feedback(traces: np.ndarray, channels: int, rng: Rng) -> np.ndarray:
    """Switch in time with one trace, or with its slope, as one pushes a swing."""
    count, steps, recorded = traces.shape
    trace = traces[np.arange(count), :, rng.integers(recorded, size=count)][..., None]
    slope = np.diff(trace, axis=1, prepend=trace[:, :1])
    is_high = np.where(_chance(0.5, count, rng), slope > 0, trace > trace.mean(1, keepdims=True))
    lags = np.rint(rng.normal(0, _log_uniform(0.3, max(1, steps / 20), count, rng))).astype(int)
    return np.asarray(shifted(is_high, lags) ^ (rng.random((count, 1, channels)) < 0.5), np.float32)


def _square_waves(count: int, steps: int, channels: int, rng: Rng) -> np.ndarray:
    cycles = np.arange(steps) / _log_uniform(2, max(2, steps), count, rng) + rng.random((count, 1))
    return np.asarray((cycles % 1 < 0.5)[..., None] ^ (rng.random((count, 1, channels)) < 0.5), np.float32)


def _stretches(count: int, steps: int, channels: int, shortest: float, rng: Rng) -> np.ndarray:
    """Mark one stretch of time in each test, on one channel or on all. `shortest` is a share of the episode."""
    length = (steps * _log_uniform(shortest, 1.5, count, rng)).clip(1, steps)
    start = (rng.random((count, 1)) * steps - length / 2).clip(0, steps - length)
    in_time = (np.arange(steps) >= np.floor(start)) & (np.arange(steps) < start + length)
    chosen = np.arange(channels) == rng.integers(channels, size=(count, 1, 1))
    return np.asarray(in_time[..., None] & (chosen | _chance(0.5, count, rng)))


def _log_uniform(low: float, high: float, count: int, rng: Rng) -> np.ndarray:
    return np.asarray(low * (high / low) ** rng.random((count, 1)))


def _chance(share: float, count: int, rng: Rng) -> np.ndarray:
    return rng.random((count, 1, 1)) < share
