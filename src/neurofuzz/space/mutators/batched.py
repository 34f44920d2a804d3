"""OpenCV's warp and blur for a whole batch of tensors, (n, height, width, channels), on their own device."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from neurofuzz.arrays import beside


def warp(pictures: Tensor, matrices: np.ndarray) -> Tensor:
    """`matrices` are (n, 2, 3), from the pixels of a picture to those of its result."""
    count, height, width, channels = pictures.shape
    forward = np.concatenate([matrices, np.broadcast_to([[0, 0, 1]], (count, 1, 3))], 1)
    to_grid = np.array([[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]])
    backward = (to_grid @ np.linalg.inv(to_grid @ forward))[:, :2].astype(np.float32)
    grid = functional.affine_grid(beside(backward, pictures), [count, channels, height, width], align_corners=False)
    return functional.grid_sample(pictures.movedim(3, 1), grid, align_corners=False).movedim(1, 3)


def blur(pictures: Tensor, size: int) -> Tensor:
    # Mirrored by index, since PyTorch's own padding refuses a picture that is narrower than the box.
    down, across = (np.pad(np.arange(n), (size // 2, (size - 1) // 2), "reflect") for n in pictures.shape[1:3])
    return functional.avg_pool2d(pictures[:, down][:, :, across].movedim(3, 1), size, 1).movedim(1, 3)
