"""Traces the end of an ONNX graph: back from its outputs, as far as the rules go."""

from collections.abc import Collection, Mapping
from functools import cache, cached_property

import numpy as np
import onnx
from onnxruntime import InferenceSession

from neurofuzz.bounds.lowering.onnx_graph import OnnxLowering, copied_inputs
from neurofuzz.bounds.lowering.onnx_sizes import BatchSizeTracker
from neurofuzz.bounds.lowering.tensor import Value
from neurofuzz.bounds.precision import READS_BATCH_SIZE, Unbounded
from neurofuzz.errors import brief
from neurofuzz.graph.node import Node, ancestors, type_of
from neurofuzz.graph.operator_table import Trait
from neurofuzz.graph.reader import inlined, opset_of, read_graph
from neurofuzz.graph.session import open_session
from neurofuzz.models.base import Arrays
from neurofuzz.relational.onnx_rules import rule_for
from neurofuzz.relational.onnx_shapes import fixed_and_reshaped
from neurofuzz.relational.tape import NoRule, Operand, Tape, Traced

_OLDEST_OPSET, _WORTH_CUTTING = 7, 60
_PASSING = ("Identity", "Reshape", "Transpose", "Slice", "Split", "Gather")
_NEVER_NEGATIVE_ZERO = ("Sigmoid", "Softplus", "Exp", "Softmax")


class OnnxReader:
    """A `GraphReader` for one version of an ONNX model."""

    doubt = ""

    def __init__(self, proto: onnx.ModelProto, cut: Collection[str] = ()) -> None:
        """The values in `cut` are leaves, whatever computes them."""
        if opset_of(proto) < _OLDEST_OPSET:
            raise Unbounded(f"the model has an opset before {_OLDEST_OPSET}")
        self._proto, self._cut = inlined(proto), set(cut)
        self._graph, self._batch_size = read_graph(self._proto), BatchSizeTracker()
        self._fixed, self._reshaped = fixed_and_reshaped(self._graph.nodes, dict(self._graph.constants))
        tail = ancestors(self._graph.nodes, self._graph.output_names, stop=self._is_cut)
        self._writer = {name: node for node in tail for name in node.outputs}
        self._nodes = self._in_order_of_use()
        self._first: Arrays = {}
        self._tail = cache(self._session_from)

    def shallower(self) -> "OnnxReader | None":
        cut = set()
        for name in self._graph.output_names:
            while (node := self._writer.get(name)) and not self._is_cut(node) and node.op in _PASSING:
                name = node.inputs[0]
            if node and node.op == "Where" and not self._is_cut(node):
                cut.add(max(node.inputs[1:], key=lambda each: len(ancestors(self._nodes, [each]))))
        kept = ancestors(self._nodes, self._graph.output_names, stop=lambda node: not cut.isdisjoint(node.outputs))
        return OnnxReader(self._proto, cut) if len(self._nodes) - len(kept) > _WORTH_CUTTING else None

    def trace(self, tape: Tape, feed: Arrays, inputs: Mapping[str, Traced]) -> tuple[dict[str, Traced], Arrays]:
        real = {**self._graph.constants, **feed, **self._run(feed)}
        self._first = self._first or real
        values: dict[str, Operand] = {**self._graph.constants, **inputs}
        copies: dict[object, list[Operand]] = {}
        for node in self._nodes:
            tape.label = f"{node.op} '{node.name or node.outputs[0]}'"
            if node.outputs[0] in self._fixed:
                results: list[Operand] = [real[name] for name in node.outputs if name in real]
            elif node.qualified_op == "DequantizeLinear":
                # onnxruntime gives each reader of one a copy of its own.
                key = node.inputs, repr(node.attributes)
                results = copies[key] = copies.get(key) or self._traced(tape, node, values, real)
            else:
                results = self._traced(tape, node, values, real)
            self._batch_size.follow(node, results, copied_inputs(node))
            values.update(zip(node.outputs, results, strict=False))
            tape.named |= {name: x for name in node.outputs if isinstance(x := values.get(name), Traced)}
        if any(map(self._batch_size.decides, self._graph.output_names)):
            raise Unbounded(READS_BATCH_SIZE)
        return {name: tape.traced(values[name]) for name in self._graph.output_names}, real

    def check_batch(self, feed: Arrays) -> None:
        real = {**self._graph.constants, **feed, **self._run(feed)}
        for node in self._nodes:
            is_fixed = node.outputs[0] in self._fixed
            results = [real[name] if is_fixed else None for name in node.outputs if name in real]
            self._batch_size.follow(node, results, copied_inputs(node))
        if any(map(self._batch_size.decides, self._graph.output_names)):
            raise Unbounded(READS_BATCH_SIZE)

    def bounded(self, inputs: Mapping[str, Value]) -> Mapping[str, Value | Unbounded]:
        return self._lowering.values(inputs)

    def rerun(self, leaves: Arrays) -> Arrays:
        session = self._tail(tuple(leaves))
        names = [each.name for each in session.get_outputs()]
        return self._first | leaves | dict(zip(names, session.run(None, leaves), strict=True))

    def has_no_negative_zero(self, leaf: str) -> bool:
        return leaf in self._writer and self._writer[leaf].qualified_op in _NEVER_NEGATIVE_ZERO

    def _in_order_of_use(self) -> list[Node]:
        """The order follows from the graph's structure alone, so that an optimised copy gives the same tape."""
        order: dict[str, Node] = {}
        waiting = [(name, False) for name in reversed(self._graph.output_names)]
        while waiting:
            name, is_ready = waiting.pop()
            if name and (node := self._writer.get(name)) and node.outputs[0] not in order:
                if is_ready or self._is_cut(node):
                    order[node.outputs[0]] = node
                else:
                    waiting += [(name, True), *((each, False) for each in reversed(node.inputs))]
        return list(order.values())

    def _is_cut(self, node: Node) -> bool:
        if node.outputs[0] in self._fixed:
            return node.is_a(Trait.SHAPE_ONLY)
        if not self._cut.isdisjoint(node.outputs):
            return True
        return not rule_for(node) or not self._reshaped.isdisjoint((*node.inputs, *node.outputs))

    def _traced(self, tape: Tape, node: Node, values: dict[str, Operand], real: Arrays) -> list[Operand]:
        if not self._reshaped.isdisjoint(node.outputs):
            raise Unbounded(f"the shape of '{node.outputs[0]}' may depend on the input's values")
        try:
            if self._is_cut(node) or not (rule := rule_for(node)):
                raise NoRule
            if node.op == "Reshape":
                return [(x := tape.traced(values[node.inputs[0]])).at(x.addresses.reshape(real[node.outputs[0]].shape))]
            found = rule(tape, node, *(values[name] if name else None for name in node.inputs))
            results = [found] if isinstance(found, Traced) else list(found)
        except NoRule:
            return [tape.leaf(name, real[name].shape, real[name].dtype) for name in node.outputs if name in real]
        for name, result in zip(node.outputs, results, strict=True):
            if (result.shape, result.dtype) != (real[name].shape, real[name].dtype):
                raise Unbounded(f"onnxruntime's {node.op} does not compute what the graph says")
        return list(results)

    def _run(self, feed: Arrays) -> Arrays:
        names = [each.name for each in self._session.get_outputs()]
        try:
            results = self._session.run(None, feed)
        except Exception as error:
            raise Unbounded(f"onnxruntime can't show the graph's inner values ({brief(error)[:160]})") from error
        return {name: each for name, each in zip(names, results, strict=True) if isinstance(each, np.ndarray)}

    @cached_property
    def _session(self) -> InferenceSession:
        """Of the whole graph, unoptimised, with every traced value as an output."""
        outputs, own = self._proto.graph.output, len(self._proto.graph.output)
        outputs.extend(onnx.ValueInfoProto(name=x) for x in self._writer if x and x not in self._graph.output_names)
        try:
            return open_session(self._proto.SerializeToString(), optimises=False)
        except Exception as error:
            raise Unbounded(f"onnxruntime can't show the graph's inner values ({brief(error)[:160]})") from error
        finally:
            del outputs[own:]

    @cached_property
    def _lowering(self) -> OnnxLowering:
        return OnnxLowering(self._proto)

    def _session_from(self, leaves: tuple[str, ...]) -> InferenceSession:
        """Of the nodes after the cut, with every value as an output."""
        from neurofuzz.graph.builder import build_model, serialise

        nodes = [x for x in self._nodes if x.outputs[0] not in self._fixed and not self._is_cut(x)]
        nodes = [x for x in nodes if set(leaves).isdisjoint(x.outputs)]
        written = [name for node in nodes for name in node.outputs]
        read = {name for node in nodes for name in node.inputs} - {"", *written, *leaves}
        inputs = {name: type_of(self._first[name].dtype, None) for name in leaves}
        model = build_model(nodes, inputs, written, {name: self._first[name] for name in read}, opset_of(self._proto))
        return open_session(serialise(model), optimises=False)
