"""What the guard's benchmarks share: the detectors and ablations, AUROC, latency and attacks."""

import tempfile
import time
from collections.abc import Iterable, Mapping

import numpy as np
import torch

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.guard import core_analysis
from neurofuzz.guard.detectors.base import Detector, FittedScore
from neurofuzz.guard.mutants import MutantDistance, with_noise
from neurofuzz.models.onnx.model import OnnxModel

RATE = 0.05


class FirstReading(Detector):
    """The plainest NetChopper: in each layer, freeze the half of the channels that contribute most."""

    name = "first reading"

    def add_score(self, graph, fit, tune, rng):
        mutations = [self._mutation(each) for each in core_analysis.analyse(graph.structure, fit, rng)]
        return FittedScore(
            MutantDistance(graph.structure, fit).calibrated_distance(graph, mutations, 10, tune, rng), "10 mutants"
        )

    @staticmethod
    def _mutation(analysed):
        layer, axis = analysed.layer, 0 if core_analysis.is_transposed(analysed.layer) else 1
        channels = layer.weights.shape[axis]
        activity = (analysed.mean**2 + analysed.spread**2).reshape(channels, -1).mean(1)
        contribution = activity * np.square(np.moveaxis(layer.weights, axis, 0)).reshape(channels, -1).sum(1)
        is_free = (contribution <= np.median(contribution)).reshape(-1, *[1] * (layer.weights.ndim - 1 - axis))
        return lambda strength, rng: with_noise(layer, strength * is_free * rng.standard_normal(layer.weights.shape))


# The options of each guard that is compared.
DEFAULT, UNTAUGHT = "`combined`", "`combined`, no feedback"
DETECTORS = {
    DEFAULT: {},
    UNTAUGHT: {"rounds": 0},
    **{f"`{name}`": {"detector": name} for name in ("netchopper", "mmutant", "mahalanobis", "surprise")},
}
ABLATIONS = {
    "NetChopper, nothing frozen": {"detector": guard.NetChopper(freeze=False)},
    "NetChopper, unit mutants only": {"detector": guard.NetChopper(kinds=("units",))},
    "NetChopper, weight mutants only": {"detector": guard.NetChopper(kinds=("weights",))},
    "NetChopper, channels frozen": {"detector": FirstReading()},
    "NetChopper, 2 mutants": {"detector": guard.NetChopper(2)},
}


def auroc(ordinary: np.ndarray, abnormal: np.ndarray) -> float:
    return float((abnormal[:, None] > ordinary).mean() + (abnormal[:, None] == ordinary).mean() / 2)


def built(target: nf.Target, **options) -> tuple[guard.Guard, OnnxModel]:
    with tempfile.TemporaryDirectory() as folder:
        guarded = guard.build(target, folder, **{"false_alarms": RATE} | options)
        return guarded, OnnxModel(guarded.path)


def scores(guarded: guard.Guard, inputs: Mapping[str, np.ndarray], at_once: int = 16) -> np.ndarray:
    starts = range(0, len(next(iter(inputs.values()))), at_once)
    return np.concatenate([guarded({n: a[i : i + at_once] for n, a in inputs.items()}).score for i in starts])


def latency(guarded: OnnxModel, plain: OnnxModel, inputs: Mapping[str, np.ndarray], calls: int) -> float:
    """The guarded file's processor time for one input over the model's; the best of five turns each."""
    one, best = {name: array[:1] for name, array in inputs.items()}, {}
    for model in (guarded, plain) * 5:
        began = time.process_time()
        for _ in range(calls):
            model.run(one)
        best[model] = min(best.get(model, np.inf), time.process_time() - began)
    return best[guarded] / best[plain]


def compare(target: nf.Target, names: Iterable[str], usual: dict, abnormal: dict, calls: int, **options) -> None:
    """Prints a row for each detector, with its AUROC on each kind of abnormal input."""
    counted = [f"{kind} ({len(next(iter(inputs.values())))})" for kind, inputs in abnormal.items()]
    heading("Detector", *counted, "False alarms", "Latency", "Method")
    for name in names:
        guarded, model = built(target, **options | (DETECTORS | ABLATIONS)[name])
        ordinary = scores(guarded, usual)
        areas = [f"{auroc(ordinary, scores(guarded, inputs)):.3f}" for inputs in abnormal.values()]
        slower = latency(model, target.runner.model, usual, calls)
        row(
            name, *areas, f"{(ordinary > guarded.record.threshold).mean():.1%}", f"{slower:.1f}x", guarded.record.method
        )


def attacked(module, x: torch.Tensor, labels: torch.Tensor, radius: float, step: float, steps: int) -> np.ndarray:
    """Signed gradient steps on the cross-entropy. Only the inputs that they make wrong are returned."""
    is_right = module(x).argmax(1) == labels
    x, labels = x[is_right], labels[is_right]
    moved = x
    for _ in range(steps):
        moved = moved.detach().requires_grad_()
        (slope,) = torch.autograd.grad(torch.nn.functional.cross_entropy(module(moved), labels), moved)
        moved = (moved.detach() + step * slope.sign()).clamp(x - radius, x + radius).clamp(0, 1)
    return moved[module(moved).argmax(1) != labels].numpy()


def classifier(module: torch.nn.Module, seeds: np.ndarray, folder: str) -> nf.Target:
    """A target of the module's ONNX export, whose seeds are all the ordinary inputs."""
    names = {"input_names": ["image"], "output_names": ["logits"], "dynamic_axes": {"image": {0: "batch"}}}
    torch.onnx.export(module, (torch.from_numpy(seeds[:2]),), f"{folder}/model.onnx", dynamo=False, **names)
    np.save(f"{folder}/seeds.npy", seeds)
    image = {"shape": list(seeds.shape[1:]), "layout": "CHW", "range": [0, 1], "within": 0.3}
    return nf.load(
        {
            "model": {"path": f"{folder}/model.onnx"},
            "inputs": {"image": image | {"seeds": f"{folder}/seeds.npy"}},
            "signals": {"logits": {"from": "logits", "unit": "1"}},
            "limits": {"label": "argmax(logits) == seed(argmax(logits))"},
        }
    )


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
