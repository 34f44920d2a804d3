import shutil
import tomllib

import neurofuzz as nf
from tests.docs.examples import ROOT

ENCODERS = ROOT / "examples" / "encoders"
BASES = {
    "[inputs.drift]": {
        "model": {"python": "multiples.py:model"},
        "inputs": {"x": {"shape": [100, 3], "range": [0, 1]}},
        "device": {"electrodes": "electrodes.csv", "order": "rows"},
        "limits": {"peak": "amplitude <= 50 uA"},
    },
    "[inputs.frames]": "dynaviseon.toml",
    "pulse2percept": "argus.toml",
}


class ArgusRun:
    """Stands for the page's `run`, and searches only when an example uses it."""

    def __getattr__(self, name):
        keys = tomllib.loads((ENCODERS / "argus.toml").read_text())
        self.run = nf.fuzz(nf.load(keys, limits={"dim": "amplitude <= 10 uA"}), tests=8)
        return getattr(self.run, name)


def prepare(folder):
    shutil.copytree(ENCODERS, folder, dirs_exist_ok=True)
    (folder / "multiples.py").write_text("def model(x):\n    return {'stims': 2 * x}\n")
    rows = [f"E{index},{index % 10 * 400},{index // 10 * 400},100,42" for index in range(100)]
    (folder / "electrodes.csv").write_text("\n".join(["name,x (um),y (um),radius (um),threshold (uA)", *rows]))
    return {"run": ArgusRun()}
