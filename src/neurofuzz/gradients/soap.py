"""The SOAP optimiser (Vyas et al., 2024): Adam, in the eigenbasis of each weight matrix's gradients.

It learns from fewer examples than Adam, and over a wider range of rates. PyTorch has no such optimiser.
"""

import numpy as np

from neurofuzz.state import Stateful

_MEAN_DECAY, _SQUARE_DECAY, _COVARIANCE_DECAY = 0.9, 0.98, 0.9
_STEPS_A_COVARIANCE, _STEPS_A_BASIS, _LONGEST_ROTATED_AXIS = 4, 40, 600


class _Eigenbasis(Stateful):
    """Tracks the eigenvectors of the gradients' covariance along one axis. A long axis is left as it is."""

    saved = ("covariance", "vectors")

    def __init__(self, length: int) -> None:
        size = length if length <= _LONGEST_ROTATED_AXIS else 0
        self.covariance, self.vectors = np.zeros((size, size), np.float32), np.eye(size, dtype=np.float32)

    def observe(self, gradient: np.ndarray, step: int) -> None:
        if not self.vectors.size or step % _STEPS_A_COVARIANCE:
            return
        self.covariance += (1 - _COVARIANCE_DECAY) * (gradient @ gradient.T - self.covariance)
        if not step:
            self.vectors = np.linalg.eigh(self.covariance)[1][:, ::-1].copy()
        elif step < _STEPS_A_BASIS // 2 or not step % _STEPS_A_BASIS:
            # One step of power iteration keeps the vectors in the order that Adam's squares are in.
            self.vectors = np.linalg.qr(self.covariance @ self.vectors)[0]

    def into(self, matrix: np.ndarray) -> np.ndarray:
        return self.vectors.T @ matrix if self.vectors.size else matrix

    def out_of(self, matrix: np.ndarray) -> np.ndarray:
        return self.vectors @ matrix if self.vectors.size else matrix


class SOAP(Stateful):
    """Turns the gradients of one weight matrix into steps, whose elements are of about unit size."""

    saved = ("mean", "square", "rows", "columns", "steps")

    def __init__(self, rows: int, columns: int) -> None:
        self.mean, self.square = np.zeros((2, rows, columns), np.float32)
        self.rows, self.columns, self.steps = _Eigenbasis(rows), _Eigenbasis(columns), 0

    def step(self, gradient: np.ndarray) -> np.ndarray:
        self.rows.observe(gradient, self.steps)
        self.columns.observe(gradient.T, self.steps)
        self.steps += 1
        self.mean += (1 - _MEAN_DECAY) * (gradient - self.mean)
        self.square += (1 - _SQUARE_DECAY) * (self._rotated(gradient) ** 2 - self.square)
        step = self._rotated(self.mean) / (np.sqrt(self.square / (1 - _SQUARE_DECAY**self.steps)) + 1e-12)
        # Just after the basis has turned, a direction may have a mean and no square yet.
        return self.rows.out_of(self.columns.out_of(step.clip(-1, 1).T).T)

    def _rotated(self, matrix: np.ndarray) -> np.ndarray:
        return self.rows.into(self.columns.into(matrix.T).T)
