"""Writes a commented target file for a model. It fills in what the model declares, and guesses nothing."""

import json
import os
import re
from pathlib import Path

from neurofuzz.models import loading
from neurofuzz.models.base import Model, Port
from neurofuzz.models.python.function import FunctionModel

Shape = tuple[int | None, ...]
_MOST_AXES_OF_A_STILL = 3
_LIMITS = """
[limits]
# Each limit states what must hold. No bound is safe in general: take yours from your device and protocol.
# charge = "amplitude * phase <= ? nC"
# current = "sum(amplitude) <= ? mA"
# active = "count(amplitude > ? uA) <= ?"
# pulse = "2 * phase * frequency <= 1"
"""


def template(reference: str, folder: Path) -> str:
    """The text of the target file. `reference` is a model file or "file.py:name"; `folder` is where it will be."""
    file, _, name = reference.rpartition(":")
    if file.endswith(".py") or reference.endswith(".py"):
        model = loading.from_python(reference, Path())
        line = f"python = {_quoted(f'{_relative(file, folder)}:{name}')}"
    else:
        model = loading.from_file(Path(reference))
        line = f"path = {_quoted(_relative(reference, folder))}"
    head = "# Fill in each ? and remove the # before it. Then try it: neurofuzz check THIS_FILE\n"
    if not isinstance(model, FunctionModel):
        line += '\n# outputs = ["?"]  # optional: inner layers to test as well, by name'
    inputs = "".join(_input(name, model) for name in model.input_names())
    return f"{head}format = 1\n\n[model]\n{line}\n{inputs}{_signals(model)}{_LIMITS}"


def _input(name: str, model: Model) -> str:
    port = model.inputs.get(name)
    shape = shape_in_target(model, port)
    lines = [f"\n[inputs.{name if re.fullmatch('[A-Za-z0-9_-]+', name) else _quoted(name)}]"]
    is_whole = port is not None and shape == port.shape
    remark = "all of it; if the first axis is a batch, leave that out" if is_whole else "without the batch axis"
    lines.append(f"{'# ' if None in shape else ''}shape = {_shape(shape)}  # {remark}")
    if len(shape) in (2, 3) or port is None:
        choices = {2: "HW", 3: "HWC or CHW"}.get(len(shape), "HW, HWC or CHW")
        lines.append(f'# layout = "?"  # {choices}, if this is a picture')
    if port and port.span:
        lines.append(f"# It is quantised. Write real values: it holds {_span(port.span)}.")
    lines.append("# range = [?, ?]  # or low = [...] and high = [...]; or value = [...] to fix it")
    lines.append('# seeds = "?"  # optional: ordinary inputs, as a folder, glob, .npy, .npz or .csv')
    return "\n".join(lines) + "\n"


def _signals(model: Model) -> str:
    lines = [
        "\n[signals]",
        '# Give each the unit that the model really emits, such as "uA", "A", "Hz" or "ms".',
    ]
    for name, port in model.outputs.items():
        shape = shape_in_target(model, port, is_output=True)
        lines.append(f"# The output {_quoted(name)} has the shape {_shape(shape)}.")
        if port.span:
            lines.append(f"# It is quantised, and read in real values: {_span(port.span)}.")
        lines += [f'# ? = {{ from = {_quoted(source)}, unit = "?" }}' for source in signal_sources(name, shape)]
    if not model.outputs:
        lines.append('# One array is "output"; a tuple is "output0", "output1"...; a dict keeps its names.')
        lines.append('# amplitude = { from = "output", unit = "?" }')
    lines.append('# phase = "? ms"  # a signal may also be a constant')
    return "\n".join(lines) + "\n"


def signal_sources(name: str, shape: Shape) -> list[str]:
    """What a signal could be read from: each field of an output that has a few for each electrode, or all of it."""
    has_fields = len(shape) == 2 and shape[1] in (2, 3, 4)
    return [f"{name}[:, {i}]" for i in range(shape[1] or 0)] if has_fields else [name]


def shape_in_target(model: Model, port: Port | None, is_output: bool = False) -> Shape:
    """The shape to suggest for an input or output: without its first axis, if that seems to be a batch."""
    if port is None or port.shape is None:
        return (None,)
    if is_output:
        is_unbatched = bool(model.inputs) and all(_lacks_batch(model, each) for each in model.inputs.values())
        return (
            port.shape if is_unbatched or port.shape[:1] not in ((None,), (model.fixed_batch or 1,)) else port.shape[1:]
        )
    return port.shape if _lacks_batch(model, port) else port.shape[1:]


def _lacks_batch(model: Model, port: Port) -> bool:
    """Whether to treat the first axis as part of the input. If its length is fixed, that is the safe reading."""
    if not port.shape:
        return port.shape is not None
    if port.shape[0] == 1 and len(port.shape) > 1:
        return all(each.shape is not None and not {1, None} & {*each.shape[:2]} for each in model.outputs.values())
    return port.shape[0] is not None and len(port.shape) <= _MOST_AXES_OF_A_STILL


def _span(span: tuple[float, float]) -> str:
    return f"{span[0]:.6g} to {span[1]:.6g}"


def _shape(shape: Shape) -> str:
    return f"[{', '.join(str(length or '?') for length in shape)}]"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _relative(file: str, folder: Path) -> str:
    return Path(os.path.relpath(file, folder)).as_posix()
