"""Guards for a pretrained ResNet-18, on crops of colour photographs and their adversarial forms.

usage: python benchmarks/guard_photographs.py PHOTOGRAPHS

PHOTOGRAPHS is a folder of 50 or more unrelated ones. Each turn deals them afresh. The guard gets unlabelled crops of
40, and must find out for itself which belong together; crops of the rest are scored. Downloads timm/resnet18.a1_in1k
from Hugging Face.
"""

import argparse
import runpy
import shutil
import tempfile
from pathlib import Path

import guard_scoring as scoring
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image

import neurofuzz as nf

LEARNT = 40
ATTACKS = {"FGSM": (8 / 255, 8 / 255, 1), "PGD": (8 / 255, 2 / 255, 7)}


class Logits(torch.nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        (folder / "built").mkdir()
        weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
        shutil.copyfile(weights, folder / "built/resnet18.safetensors")
        example = shutil.copy(Path(__file__).parents[1] / "examples/large/resnet18.py", folder)
        self.resnet = runpy.run_path(example)["model"]

    def forward(self, image):
        return self.resnet(image)["logits"]


def crops(paths: list, count: int, side: int, rng: np.random.Generator) -> np.ndarray:
    photographs, found = [Image.open(path).convert("RGB") for path in paths], []
    for index in range(count):
        photograph = photographs[index % len(paths)]
        length = int(min(photograph.size) * rng.uniform(0.4, 1))
        left, top = (rng.integers(whole - length + 1) for whole in photograph.size)
        found.append(np.asarray(photograph.resize((side, side), box=(left, top, left + length, top + length))))
    return np.ascontiguousarray(np.stack(found).transpose(0, 3, 1, 2) / np.float32(255))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--side", type=int, default=160)
    parser.add_argument("--crops", type=int, default=3, help="of each photograph that the guard learns from")
    parser.add_argument("--turns", type=int, default=3, help="only the first has the other detectors")
    parser.add_argument("--only-default", action="store_true", help="leave out the other detectors")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    paths = np.array(sorted(options.photographs.iterdir()))
    with tempfile.TemporaryDirectory() as folder:
        module = Logits(Path(folder)).eval().requires_grad_(False)
        try:
            scoring.built(scoring.classifier(module, crops(paths[:5], 100, options.side, rng), folder))
        except nf.InputError as refusal:
            print(f"100 crops of five photographs: {refusal}")
        for turn in range(options.turns):
            learnt, scored = np.split(rng.permutation(paths), [LEARNT])
            target = scoring.classifier(module, crops(learnt, options.crops * LEARNT, options.side, rng), folder)
            usual = crops(scored, 4 * len(scored), options.side, rng)
            x = torch.from_numpy(usual[: len(scored)])
            abnormal = {k: {"image": scoring.attacked(module, x, module(x).argmax(1), *a)} for k, a in ATTACKS.items()}
            names = [name for name in scoring.DETECTORS if name != scoring.UNTAUGHT]
            names = names[:1] if turn or options.only_default else names
            scoring.compare(target, names, {"image": usual}, abnormal, calls=1, variations=False, seed=turn)


if __name__ == "__main__":
    main()
