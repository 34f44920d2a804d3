"""Synthetic outliers, made from ordinary inputs, on which the combined detector chooses its terms."""

import numpy as np

from neurofuzz.guard.data_split import transformed
from neurofuzz.space.mutators import generators, natural
from neurofuzz.space.mutators.ordinary import main_input
from neurofuzz.space.space import Space

_FAINTEST, _STRONGEST = 0.01, 0.3  # noise, as a share of the input's range
_GRAIN = 2  # pixels
_GEOMETRIC = 5  # the first of the natural transformations move a picture, and the rest relight it


def outliers(space: Space, ordinary: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """`count` rows of each kind: noisy, spliced from two, generated and, of pictures, grainy and turned over."""
    main = main_input(space)
    columns = space.columns[main.name]
    own, other = (ordinary[rng.integers(len(ordinary), size=count)] for _ in range(2))
    rows, sizes = own[:, columns], np.geomspace(_FAINTEST, _STRONGEST, count, dtype=np.float32)[:, None]
    is_replaced = (np.arange(main.size) - rng.integers(main.size, size=(count, 1))) % main.size < main.size // 2
    noise = np.sign(rng.random(rows.shape, np.float32) - 0.5)
    kinds = [
        rows + sizes * main.span * noise,
        np.where(is_replaced, other[:, columns], rows),
        generators.generate(space, count, rng).x[:, columns],
    ]
    if main.is_picture:
        down, across = (np.arange(side) // _GRAIN for side in main.frame_shape[:2])
        kinds.append(rows + sizes * main.span * main.from_frames(main.as_frames(noise)[:, :, down][:, :, :, across]))
        mirrored = main.from_frames(main.as_frames(rows)[:, :, ::-1])
        kinds.append(moved(space, _with(own, columns, mirrored), 1.0, rng)[:, columns])
    return [_with(own, columns, each.clip(main.low, main.high)) for each in kinds]


def moved(space: Space, x: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """The rows with their pictures shifted, scaled, sheared and turned, by up to `strength`."""
    strengths = np.zeros((len(x), len(natural.STRENGTHS)))
    strengths[:, :_GEOMETRIC] = rng.uniform(-strength, strength, (len(x), _GEOMETRIC))
    return transformed(space, x, strengths, rng)


def _with(x: np.ndarray, columns: slice, values: np.ndarray) -> np.ndarray:
    x = x.copy()
    x[:, columns] = values
    return x
