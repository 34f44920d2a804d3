"""Writes a commented target file for a model. It fills in what the model declares, and guesses nothing."""

import json
import math
import os
import re
from pathlib import Path

from neurofuzz.models import loading
from neurofuzz.models.base import Model, Port
from neurofuzz.models.python.function import FunctionModel
from neurofuzz.target.interview import Interview

Shape = tuple[int | None, ...]
_MOST_AXES_OF_A_STILL = 3
_LAYOUTS = {2: ("HW",), 3: ("HWC", "CHW")}
_LIMITS = {
    "charge": "amplitude * phase <= ? nC",
    "current": "sum(amplitude) <= ? mA",
    "active": "count(amplitude > ? uA) <= ?",
    "pulse": "2 * phase * frequency <= 1",
}


def template(reference: str, folder: Path, interview: Interview | None = None) -> str:
    """The text of the target file. `reference` is a model file or "file.py:name"; `folder` is where it will be.

    What the `interview` does not answer is left as a comment with a question mark.
    """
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
    interview = interview or Interview()
    inputs = "".join(_input(name, model, folder, interview) for name in model.input_names())
    return f"{head}format = 1\n\n[model]\n{line}\n{inputs}{_signals(model, interview)}{_limits(interview)}"


def _input(name: str, model: Model, folder: Path, interview: Interview) -> str:
    port = model.inputs.get(name)
    shape = interview.shape(name, shape_in_target(model, port))
    lines = [f"\n[inputs.{name if re.fullmatch('[A-Za-z0-9_-]+', name) else _quoted(name)}]"]
    is_whole = port is not None and shape == port.shape
    remark = "all of it; if the first axis is a batch, leave that out" if is_whole else "without the batch axis"
    lines.append(f"{'# ' if None in shape else ''}shape = {_shape(shape)}  # {remark}")
    if choices := _LAYOUTS.get(len(shape), ("HW", "HWC", "CHW") if port is None and None in shape else ()):
        layout = interview.layout(name, shape, choices)
        lines.append(
            f'layout = "{layout}"' if layout else f'# layout = "?"  # {" or ".join(choices)}, if this is a picture'
        )
    if port and port.span:
        lines.append(f"# It is quantised. Write real values: it holds {_span(port.span)}.")
    extent = interview.extent(name, None if None in shape else math.prod(filter(None, shape))) or {}
    lines += [f"{key} = {numbers}" for key, numbers in extent.items()]
    if not extent:
        lines.append("# range = [?, ?]  # or low = [...] and high = [...]; or value = [...] to fix it")
    if "value" in extent:
        return "\n".join(lines) + "\n"
    if seeds := interview.seeds(name):
        is_placed = Path(seeds).expanduser().is_absolute()
        lines.append(f"seeds = {_quoted(Path(seeds).as_posix() if is_placed else _relative(seeds, folder))}")
    else:
        lines.append('# seeds = "?"  # optional: ordinary inputs, as a folder, glob, .npy, .npz or .csv')
    return "\n".join(lines) + "\n"


def _signals(model: Model, interview: Interview) -> str:
    def signal(source: str, name: str = "?") -> str:
        answer = interview.signal(source)
        name, unit = answer or (name, "?")
        return f"{'# ' * (not answer)}{name} = {{ from = {_quoted(source)}, unit = {_quoted(unit)} }}"

    lines = [
        "\n[signals]",
        '# Give each the unit that the model really emits, such as "uA", "A", "Hz" or "ms".',
    ]
    for name, port in model.outputs.items():
        shape = shape_in_target(model, port, is_output=True)
        lines.append(f"# The output {_quoted(name)} has the shape {_shape(shape)}.")
        if port.span:
            lines.append(f"# It is quantised, and read in real values: {_span(port.span)}.")
        lines += map(signal, signal_sources(name, shape))
    if not model.outputs:
        lines.append('# One array is "output"; a tuple is "output0", "output1"...; a dict keeps its names.')
        lines.append(signal("output", "amplitude"))
    lines += [f"{name} = {_quoted(value)}" for name, value in interview.constants().items()]
    lines += ['# phase = "? ms"  # a signal may also be a constant'] * ("phase" not in interview.signals)
    return "\n".join(lines) + "\n"


def _limits(interview: Interview) -> str:
    lines = [
        "\n[limits]",
        "# Each limit states what must hold. No bound is safe in general: take yours from your device and protocol.",
    ]
    given = interview.limits()
    lines += [f"{'# ' * (name not in given)}{name} = {_quoted(rule)}" for name, rule in (_LIMITS | given).items()]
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
