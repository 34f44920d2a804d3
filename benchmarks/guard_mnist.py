"""Guards for MNIST classifiers, against adversarial and out-of-distribution inputs.

usage: python benchmarks/guard_mnist.py MNIST.npz

The file holds `x` and `y` for 5,000 digits or more. The first 3,000 train the classifiers, the next 1,000 are
the guard's ordinary inputs, and the 1,000 after those are scored and attacked. Needs scikit-image.
"""

import argparse
import tempfile

import cv2
import guard_scoring as scoring
import numpy as np
import skimage.data
import torch
from torch import nn


def lenet() -> nn.Module:
    maps = [nn.Conv2d(1, 4, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(4, 16, 5), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*maps, nn.Flatten(), nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 10))


def dense() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def trained(make, x: torch.Tensor, y: torch.Tensor) -> nn.Module:
    torch.manual_seed(0)
    module = make()
    optimiser = torch.optim.Adam(module.parameters(), 3e-3)
    for _ in range(10):
        for rows in torch.randperm(len(x)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(module(x[rows]), y[rows]).backward()
            optimiser.step()
    return module.eval().requires_grad_(False)


def foreign(count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    photographs = [skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea(), skimage.data.rocket()]
    crops, letters = [], []
    for index in range(count):
        grey, side = cv2.cvtColor(photographs[index % 4], cv2.COLOR_RGB2GRAY), rng.integers(56, 280)
        top, left = (rng.integers(length - side) for length in grey.shape)
        crops.append(grey[top : top + side, left : left + side])
        letter, font, stroke = rng.choice(list("AEFHKMNRUVWXYadehkmnw")), rng.choice([0, 2, 3, 6]), rng.integers(6, 11)
        letters.append(cv2.putText(np.zeros((112, 112), np.uint8), letter, (25, 90), font, 3, 255, stroke))

    def small(pictures):
        return np.stack([cv2.resize(p, (28, 28), interpolation=cv2.INTER_AREA) for p in pictures])[:, None] / 255

    return {"Photographs": small(crops), "Noise": rng.random((count, 1, 28, 28)), "Letters": small(letters)}


def false_alarms(module: nn.Module, digits: np.ndarray, turns: int) -> None:
    """Each turn deals the digits afresh: half for the guard, and half to count its false alarms on."""
    scoring.heading("Asked for", "Mean", "Standard error", "Lowest", "Highest")
    for rate in (0.01, 0.05):
        found = []
        for turn in range(turns):
            given, unseen = np.split(np.random.default_rng(turn).permutation(digits), 2)
            with tempfile.TemporaryDirectory() as folder:
                guarded, _ = scoring.built(
                    scoring.classifier(module, given, folder), false_alarms=rate, seed=turn, rounds=0
                )
            found.append(guarded(image=unseen).flag.mean())
        figures = np.mean(found), np.std(found, ddof=1) / np.sqrt(turns), min(found), max(found)
        scoring.row(f"{rate:.0%}", *(f"{figure:.2%}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mnist")
    parser.add_argument("--turns", type=int, default=20, help="guards built for each false-alarm rate")
    options = parser.parse_args()
    with np.load(options.mnist) as archive:
        digits, y = archive["x"][:5000, None] / np.float32(255), torch.from_numpy(archive["y"][:5000]).long()
    x, usual = torch.from_numpy(digits), {"image": digits[4000:]}
    modules = {make.__name__: trained(make, x[:3000], y[:3000]) for make in (lenet, dense)}
    for name, module in modules.items():
        attacks = {"FGSM": (0.3, 0.3, 1), "PGD": (0.3, 0.03, 20), "PGD at 0.1": (0.1, 0.01, 20)}
        pictures = {kind: scoring.attacked(module, x[4000:], y[4000:], *steps) for kind, steps in attacks.items()}
        abnormal = {kind: {"image": p} for kind, p in (pictures | foreign(500, np.random.default_rng(0))).items()}
        accuracy = (module(x[4000:]).argmax(1) == y[4000:]).float().mean()
        everything = [*scoring.DETECTORS, *(scoring.ABLATIONS if name == "lenet" else ())]
        for count, detectors in ((1000, everything), (30, [scoring.UNTAUGHT])):
            print(f"\n{name}, {accuracy:.1%} right, from {count} ordinary digits")
            with tempfile.TemporaryDirectory() as folder:
                target = scoring.classifier(module, digits[3000 : 3000 + count], folder)
                scoring.compare(target, detectors, usual, abnormal, calls=100)
    false_alarms(modules["lenet"], digits[3000:], options.turns)


if __name__ == "__main__":
    main()
