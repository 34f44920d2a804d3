"""A model that returns its input, so that a limiter meets any outputs that a test chooses."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import neurofuzz as nf
from neurofuzz.limiter.attaching import attach, with_limiter_inputs
from neurofuzz.limiter.circuit import LimiterGraph
from neurofuzz.remedy_files.writing import onnx_of, write_remedy
from neurofuzz.target.loading import read_spec


def echo(shapes, dtype=np.float32, batch="batch", opset=17):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [helper.make_node("Identity", [f"{name}_in"], [name]) for name in shapes]
    inputs, outputs = (
        [helper.make_tensor_value_info(name + suffix, kind, [batch, *shape]) for name, shape in shapes.items()]
        for suffix in ("_in", "")
    )
    graph = helper.make_graph(nodes, "echo", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def echo_target(folder, shapes, signals, limits, dtype=np.float32, inputs=None, model=None, per_frame=False, **tables):
    onnx.save(model or echo(shapes, dtype), folder / "echo.onnx")
    keys = {
        "model": {"path": str(folder / "echo.onnx"), "per_frame": per_frame},
        "inputs": {f"{name}_in": {"shape": list(shape), "range": [0, 100]} for name, shape in shapes.items()},
        "signals": signals,
        "limits": limits,
    }
    keys["inputs"] |= inputs or {}
    return nf.load(keys | tables)


class Rig:
    def __init__(self, folder, *arguments, **options):
        self.folder, self.target = folder, echo_target(folder, *arguments, **options)
        self.circuit = LimiterGraph(self.target)
        self.model = attach(self.circuit, self.target, onnx_of(self.target)).model
        onnx.checker.check_model(self.model, full_check=True)
        self._session = onnxruntime.InferenceSession(self.model.SerializeToString())

    def __call__(self, **raw):
        ports = self.target.space.inputs
        feeds = {f"{name}_in": np.asarray(array, ports[f"{name}_in"].dtype) for name, array in raw.items()}
        return dict(zip(raw, self._session.run(list(raw), feeds), strict=True))

    def limited(self, model=None):
        """The target of the limited model, or of another in its place, for raw outputs that may be any floats."""
        target = with_limiter_inputs(self.circuit, self.target)
        keys = read_spec(write_remedy(target, model or self.model, self.folder / "limited", "limited")).as_written()
        keys["model"]["path"] = str(self.folder / "limited" / "model.onnx")
        for name in self.circuit.stimulus.shapes:
            if (dtype := self.target.space.inputs[f"{name}_in"].dtype).kind == "f":
                keys["inputs"][f"{name}_in"]["non_finite"] = True
            else:
                keys["inputs"][f"{name}_in"]["range"] = [np.iinfo(dtype).min, np.iinfo(dtype).max]
        return nf.load(keys)

    def judge(self, outputs):
        arrays = {f"{name}_in": array for name, array in outputs.items()}
        return self.target.results_of(self.target.space.flatten(arrays), outputs)

    def assert_promises(self, raw):
        """Returns which rows were inside the limits already."""
        limited = self(**raw)
        with np.errstate(over="ignore"):
            after, is_inside = self.judge(limited), ~self.judge(raw).violating
        broken = np.flatnonzero(after.violating)
        assert not len(broken), (
            after.worst(broken[0]),
            {name: (raw[name][broken[0]], limited[name][broken[0]]) for name in raw},
        )
        for name, old in raw.items():
            new = limited[name]
            assert (new.dtype, new.shape) == (old.dtype, old.shape)
            assert new[is_inside].tobytes() == old[is_inside].tobytes()
            old, new = old.astype(np.float64), new.astype(np.float64)
            assert (abs(new) <= np.nan_to_num(abs(old), posinf=0)).all()
            assert ((np.sign(new) == np.sign(old)) | (new == 0)).all()
        return is_inside
