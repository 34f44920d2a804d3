"""Values that are read from a test's input alone."""

import numpy as np

from neurofuzz.arrays import Array, host, library
from neurofuzz.space.batch import Batch
from neurofuzz.space.space import Space
from neurofuzz.strategies.coverage.features import FeatureNetwork
from neurofuzz.strategies.coverage.ranges import CoveredValues
from neurofuzz.target.results import Results


class PixelValues(CoveredValues):
    """The elements of the pictures or, where there are none, of every searched input."""

    def __init__(self, space: Space) -> None:
        self._columns = [space.columns[each.name] for each in space.pictures or space.searched]
        self.span = self._of(space.low), self._of(space.high)

    def read(self, batch: Batch, results: Results) -> Array:
        return self._of(batch.x)

    def _of(self, x: Array) -> Array:
        return library(x).concatenate([x[..., columns] for columns in self._columns], -1)


class PictureFeatures(CoveredValues):
    """The features that a pretrained network extracts from a test's pictures."""

    def __init__(self, space: Space, network: FeatureNetwork) -> None:
        self.space, self.network = space, network

    def read(self, batch: Batch, results: Results) -> np.ndarray:
        return self.of(host(batch.x))

    def of(self, x: np.ndarray) -> np.ndarray:
        pictures = [(each, each.to_pictures(x[:, self.space.columns[each.name]])) for each in self.space.pictures]
        return np.hstack([self.network(stack[..., ::-1] if each.bgr else stack) for each, stack in pictures])
