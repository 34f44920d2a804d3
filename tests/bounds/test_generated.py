"""A seeded few of the graphs of benchmarks/bounds_soundness.py and bounds_soundness_torch.py."""

from benchmarks import bounds_soundness, bounds_soundness_torch


def test_no_value_of_onnxruntime_misses_its_bound():
    misses, counts = bounds_soundness.run(range(200))
    assert misses == []
    assert counts["graphs bounded"] > 160
    assert counts["values checked"] > 1_000_000


def test_no_value_of_pytorch_misses_its_bound():
    misses, counts = bounds_soundness.run([56], bounds_soundness_torch.misses)
    assert misses == []
    assert counts["operators bounded"] > 30
