BASES = {
    "fc1": {
        "model": {"python": "dense.py:model"},
        "inputs": {"image": {"shape": [8, 8], "layout": "HW", "range": [0, 1], "seeds": "seeds"}},
        "signals": {"amplitude": {"from": "output", "unit": "uA"}},
        "limits": {"peak": "amplitude <= 1 uA"},
    }
}
MODEL = """
from collections import OrderedDict

from torch import nn

model = nn.Sequential(OrderedDict(flat=nn.Flatten(), fc1=nn.Linear(64, 8), fc2=nn.Linear(8, 4)))
"""


def prepare(folder):
    (folder / "dense.py").write_text(MODEL)
