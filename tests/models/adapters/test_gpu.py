"""What only a real GPU can show."""

import pytest
import torch
from torch import nn

import neurofuzz as nf
from tests.support import DEMO, target_for

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4, batch_first=True)

    def forward(self, x):
        return 1000 * self.lstm(x)[0][:, -1]


class SetsFlags(nn.Conv1d):
    def forward(self, x):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return 1000 * super().forward(x)


@pytest.mark.parametrize("home", ["cpu", "cuda"])
@pytest.mark.parametrize("make", [Recurrent, lambda: SetsFlags(3, 2, 1)])
def test_a_module_is_searched_with_gradients(make, home):
    torch.manual_seed(0)
    run = nf.fuzz(target_for(make().to(home), (3, 4)), tests=3000, device="cuda")
    assert run.summary.exit_code == 1
    assert run.measurements["used_gradients"]
    assert not [note for note in run.summary.notes if "gradient" in note]


@pytest.mark.parametrize("name", ["retina", "cortex"])
def test_the_demo_has_the_verdicts_that_it_has_on_a_cpu(name):
    runs = [nf.fuzz(DEMO / f"{name}.toml", tests=30_000, device=device) for device in ("cpu", "cuda")]
    on_cpu, on_gpu = ({key: limit.verdict for key, limit in run.summary.limits.items()} for run in runs)
    assert on_gpu == on_cpu
