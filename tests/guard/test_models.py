"""The forms in which models come."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import neurofuzz as nf
from neurofuzz import guard
from neurofuzz.guard import builder, checking, export, sources
from neurofuzz.guard.detectors.combined import selection
from neurofuzz.guard.structure import ModelStructure
from neurofuzz.remedy_files.writing import onnx_of
from tests.guard import models
from tests.guard.models import noise, spots

LIMITS = {"signals": models.AMPLITUDE, "limits": {"peak": "amplitude <= 100 uA"}}


def assert_guards(loaded, out, usual, strange, **options):
    """Through the written target, so that batches and frames are fed as the engine feeds them."""
    models.build(loaded, out, false_alarms=0.05, variations=False, **options)
    onnx.checker.check_model(out / "model.onnx", full_check=True)
    runner = nf.load(out / "target.toml").runner
    flags = [runner({"x": x})["guard_flag"].reshape(len(x), -1).any(1).mean() for x in (usual, strange)]
    assert flags[0] < 0.25 and flags[1] > 0.9
    np.testing.assert_allclose(runner({"x": strange})["output"], models.own_outputs(loaded, strange), atol=1e-5)


def live(tmp_path, module, seeds, x, **tables):
    np.save(tmp_path / "seeds.npy", seeds)
    return nf.load(LIMITS | {"inputs": {"x": x | {"seeds": str(tmp_path / "seeds.npy")}}} | tables, model=module)


@pytest.mark.parametrize("batch", [1, 4])
def test_a_fixed_batch(tmp_path, batch):
    assert_guards(models.target(tmp_path, batch=batch), tmp_path / "out", spots(40, 1), noise(20))


def test_convolutions_of_every_kind_in_a_pytorch_module(tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.Conv2d(1, 4, (3, 2), stride=2, dilation=2, padding=(2, 0)),
        nn.ReLU(),
        nn.Conv2d(4, 4, 3, padding="same", groups=2),
        nn.ConvTranspose2d(4, 2, 2),
        nn.Flatten(2),
        nn.Conv1d(2, 2, 5),
        nn.Linear(38, 3),
        nn.Flatten(),
    )
    assert_guards(live(tmp_path, module, spots(200), models.PICTURE), tmp_path / "out", spots(40, 1), noise(20))


@pytest.mark.parametrize("detector", ["combined", "netchopper", "mahalanobis"])
def test_a_batch_that_is_not_on_the_first_axis(tmp_path, detector):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 3))
    x = {"shape": [12, 12], "range": [0, 1], "batch_axis": 1}
    loaded = live(tmp_path, module, spots(200)[:, 0], x)
    assert_guards(loaded, tmp_path / "out", spots(40, 1)[:, 0], noise(20)[:, 0], detector=detector)


def test_a_sequence_is_flagged_at_its_strange_frame(tmp_path):
    def clips(count, seed):
        return spots(3 * count, seed).reshape(count, 3, 1, 12, 12)

    x = {"shape": [3, 1, 12, 12], "layout": "TCHW", "range": [0, 1]}
    loaded = live(tmp_path, models.encoder(), clips(100, 0), x, model={"per_frame": True})
    strange = clips(20, 2)
    strange[:, 1] = noise(20)
    assert_guards(loaded, tmp_path / "out", clips(40, 1), strange)
    assert guard.Guard(tmp_path / "out")(x=strange[0]).flag[1]


def old_graph(tmp_path, nodes, opset=8, dtype=np.float32):
    """As old converters wrote them: the weights are among the inputs."""
    rng, kind = np.random.default_rng(0), onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    weights = {"w": rng.normal(size=(144, 8)), "b": rng.normal(size=8), "v": rng.normal(size=(3, 8))}
    shapes = {"x": ["n", 144]} | {name: array.shape for name, array in weights.items()}
    first = [onnx.helper.make_node("MatMul", ["x", "w"], ["h"]), onnx.helper.make_node("Add", ["h", "b"], ["a"])]
    last = [onnx.helper.make_node("Transpose", ["v"], ["t"]), onnx.helper.make_node("MatMul", ["r", "t"], ["output"])]
    graph = onnx.helper.make_graph(
        [*first, *nodes, *last],
        "old",
        [onnx.helper.make_tensor_value_info(name, kind, shape) for name, shape in shapes.items()],
        [onnx.helper.make_tensor_value_info("output", kind, ["n", 3])],
        [onnx.numpy_helper.from_array(array.astype(dtype), name) for name, array in weights.items()],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=3), tmp_path / "old.onnx")
    return live(tmp_path, tmp_path / "old.onnx", spots(200).reshape(-1, 144), {"shape": [144], "range": [0, 1]})


@pytest.mark.parametrize(("opset", "dtype"), [(8, np.float32), (13, np.float64), (18, np.float16)])
def test_old_files_and_other_precisions(tmp_path, opset, dtype):
    loaded = old_graph(tmp_path, [onnx.helper.make_node("Abs", ["a"], ["r"])], opset, dtype)
    usual, strange = (x.reshape(-1, 144).astype(dtype) for x in (spots(40, 1), noise(20)))
    guarded = models.build(loaded, tmp_path / "out", false_alarms=0.05)
    assert guarded(x=usual).flag.mean() < 0.25 and guarded(x=strange).flag.all()
    np.testing.assert_array_equal(guarded(x=strange).outputs["output"], models.own_outputs(loaded, strange))


def test_a_mutation_passes_through_a_branch(tmp_path):
    result = onnx.helper.make_tensor_value_info("inner", onnx.TensorProto.FLOAT, None)
    body = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["a"], ["inner"])], "body", [], [result])
    nodes = [
        onnx.helper.make_node("Constant", [], ["true"], value=onnx.numpy_helper.from_array(np.array(True))),
        onnx.helper.make_node("If", ["true"], ["r"], then_branch=body, else_branch=body),
    ]
    guarded = models.build(old_graph(tmp_path, nodes, opset=13), tmp_path / "out", detector="netchopper")
    branches = [node for node in onnx.load(guarded.path).graph.node if node.op_type == "If"]
    assert len({node.attribute[0].g.node[0].input[0] for node in branches}) == len(branches) == 11
    assert guarded(x=noise(20).reshape(-1, 144)).flag.all()


class Gate(nn.Module):
    """Ignores a NaN gain, and gives NaN for a negative one."""

    def __init__(self):
        super().__init__()
        self.encoder = models.encoder()

    def forward(self, x, gain):
        return self.encoder(x) * torch.where(gain == gain, gain, 1).sqrt()


def with_gain(tmp_path):
    np.save(tmp_path / "seeds.npy", spots(100))
    inputs = {"x": models.PICTURE | {"seeds": str(tmp_path / "seeds.npy")}, "gain": {"shape": [1], "range": [0, 1]}}
    return nf.load(LIMITS | {"inputs": inputs}, model=Gate())


def test_a_nan_that_is_only_in_an_input_or_only_in_the_output_is_flagged(tmp_path):
    guarded = models.build(with_gain(tmp_path), tmp_path / "out")
    usual = spots(20)[[guarded(x=spots(20), gain=np.ones((20, 1))).score.argmin()] * 3]
    outputs, _, flag = guarded(x=usual, gain=[[1.0], [np.nan], [-1.0]])
    assert np.isfinite(outputs["output"]).all(1).tolist() == [True, True, False]
    assert flag.tolist() == [False, True, True]
    assert guarded.record.ordinary.drawn == ["gain"]


def test_a_branch_for_a_fixed_input_takes_no_part_in_the_score(tmp_path):
    class Personal(nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder, self.patient = models.encoder(), nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 6))

        def forward(self, x, patient):
            return self.encoder(x) + self.patient(patient)

    inputs = {"x": models.PICTURE | {"seeds": spots(60)}, "patient": {"shape": [4], "value": [1, 2, 3, 4]}}
    loaded = nf.load(LIMITS | {"inputs": inputs}, model=Personal())
    graph = builder.GuardBuilder(ModelStructure(export.prepared(onnx_of(loaded), loaded), loaded))
    rows, offered = loaded.space.seeds.x, []
    with pytest.MonkeyPatch.context() as patch:
        choose = selection.TermSelection
        patch.setattr(selection, "TermSelection", lambda terms, *rest: offered.extend(terms) or choose(terms, *rest))
        guard.Combined().add_score(graph, rows[:30], rows[30:], np.random.default_rng(0))
    assert {term.layer.data.size for term in offered} == {144, 16}


def test_an_archive_pairs_the_inputs(tmp_path):
    np.savez(tmp_path / "paired.npz", x=spots(100, seed=1), gain=np.ones((100, 1)))
    np.savez(tmp_path / "uneven.npz", x=spots(100), gain=np.ones((7, 1)))
    loaded = with_gain(tmp_path)
    pool = sources.gather(loaded, [tmp_path / "paired.npz"])
    assert len(pool.batch) == 200 and (pool.batch.x[100:, -1] == 1).all()
    with pytest.raises(nf.InputError, match="100 rows of 'x' and 7 of 'gain'"):
        models.build(loaded, tmp_path / "out", data=tmp_path / "uneven.npz")


def test_a_picture_of_another_size_is_refused_and_not_read_as_several(tmp_path):
    loaded = models.target(tmp_path, nn.Sequential(nn.Conv2d(1, 2, 1)))
    proto = onnx.load(tmp_path / "encoder.onnx")
    for value in (proto.graph.input[0], proto.graph.output[0]):
        value.type.tensor_type.shape.dim[2].dim_param = "height"
    onnx.save(proto, tmp_path / "encoder.onnx")
    with pytest.raises(nf.InputError, match=r"Give it x float32 \['any', 1, 12, 12\]"):
        models.build(loaded, tmp_path / "out")(x=np.zeros((1, 1, 24, 12)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: x.sum((2, 3)), "can't be rewritten"),
        (nn.Flatten(), "dense or convolutional layers"),
        (nn.Sequential(nn.Hardtanh(2, 3), models.encoder()), "the same output"),
    ],
)
def test_a_model_that_cannot_be_guarded_is_refused(tmp_path, model, message):
    with pytest.raises(nf.InputError, match=message):
        models.build(live(tmp_path, model, spots(30), models.PICTURE), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_that_would_be_too_large_is_refused(tmp_path, monkeypatch):
    loaded = models.target(tmp_path)
    monkeypatch.setattr(builder, "MOST_BYTES", 3 * (tmp_path / "encoder.onnx").stat().st_size)
    with pytest.raises(nf.InputError, match="fewer mutants"):
        models.build(loaded, tmp_path / "out")


def test_a_limit_over_time_keeps_its_sites_and_is_excused_only_by_its_own_flags(tmp_path):
    signals = {"amplitude": {"from": "output", "unit": "uA", "axes": ["time", "electrode"], "rate": "10 Hz"}}
    limits = {"steady": "window_mean(amplitude, 200 ms) <= 0.001 uA"}
    x = {"shape": [3, 1, 12, 12], "layout": "TCHW", "range": [0, 1]}
    clips = spots(120).reshape(40, 3, 1, 12, 12)
    loaded = live(tmp_path, models.encoder(), clips, x, model={"per_frame": True}, signals=signals, limits=limits)
    models.build(loaded, tmp_path / "out")
    guarded = nf.load(tmp_path / "out/target.toml")
    rows = np.concatenate([clips.reshape(40, -1), noise(30).reshape(10, -1)])
    results = guarded.evaluate(rows)
    is_flagged = results.outputs["guard_flag"].all(1)
    assert 0 < is_flagged.sum() < len(rows)
    np.testing.assert_array_equal(results.violated, loaded.evaluate(rows).violated & ~is_flagged[:, None])


TIMED = {"axes": ["time", "electrode"], "rate": "10 Hz"}


@pytest.mark.parametrize(
    ("axes", "text"),
    [
        ({}, "A <= {} uA"),
        (TIMED, "A <= {} uA"),
        (TIMED, "max(twice, 0) <= 2 * {} uA"),
        (TIMED, "window_mean(A, 200 ms) <= 0.5e-6 A * {}"),
    ],
)
def test_a_flag_excuses_only_its_own_frame(tmp_path, axes, text):
    layer = nn.Linear(144, 1, bias=False)
    nn.init.ones_(layer.weight)
    clips = spots(300).reshape(100, 3, 1, 12, 12)
    bright = clips.reshape(300, 1, 12, 12)[clips.sum((2, 3, 4)).ravel().argsort()[200]]
    signals = {"A": {"from": "output", "unit": "uA"} | axes, "twice": "2 * A"}
    x = {"shape": [3, 1, 12, 12], "layout": "TCHW", "range": [0, 1]}
    tables = {"model": {"per_frame": True}, "signals": signals, "limits": {"peak": text.format(0.9 * bright.sum())}}
    loaded = live(tmp_path, nn.Sequential(nn.Flatten(), layer), clips, x, **tables)
    models.build(loaded, tmp_path / "out", variations=False, detector=guard.NetChopper(2))
    guarded, faint, strange = nf.load(tmp_path / "out/target.toml"), 0 * bright, noise(1)[0]

    for frames, is_caught in [
        ((bright, faint, strange), False),
        ((strange, faint, bright), False),
        ((faint, strange, faint), True),
    ]:
        inputs = np.stack(frames)
        results = guarded.evaluate(inputs.reshape(1, -1))
        assert results.outputs["guard_flag"][0].tolist() == [each is strange for each in frames]
        assert loaded.evaluate(inputs.reshape(1, -1)).violating[0]
        assert results.violating[0] != is_caught
        passed = checking._past_the_guard(loaded, guarded, SimpleNamespace(inputs={"x": inputs}, seed=0))
        assert (passed is None) == is_caught
    assert guard.check(loaded, tmp_path / "out", tests=300).evaded
