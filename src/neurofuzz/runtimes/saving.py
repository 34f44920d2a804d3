"""A disagreement's folder: the model, an input, the expected outputs, and a script that needs only these."""

from pathlib import Path

import numpy as np
import onnx

from neurofuzz import files
from neurofuzz.errors import InputError, StorageError, brief
from neurofuzz.models.base import Arrays
from neurofuzz.runtimes.oracle import Expected
from neurofuzz.runtimes.records import HuntManifest
from neurofuzz.runtimes.rounds import Discovery
from neurofuzz.store.evidence import write_npz

MODEL, INPUT, EXPECTED, SCRIPT = "model.onnx", "input.npz", "expected.npz", "reproduce.py"
EARLIER = "earlier-input.npz"  # of another size, on which a dynamic model is run first
_TOLERANCE = "tolerance of "
_MAIN = """

def main():
    import faulthandler
    import pathlib

    import numpy

    here = pathlib.Path(__file__).parent
    inputs, expected = dict(numpy.load(here / "{input}")), dict(numpy.load(here / "{expected}"))
    names = [name for name in expected if not name.startswith("{tolerance}")]
    print("version:", VERSION)
    for name, array in inputs.items():
        print(f"input {{name}}:", array, sep="\\n", flush=True)
    faulthandler.enable()
    faulthandler.dump_traceback_later({seconds:g}, exit=True){memory}
    run = load((here / "{model}").read_bytes()){earlier}
    outputs = run(inputs)
    agrees = len(outputs) == len(names)
    for name, found in zip(names, map(numpy.asarray, outputs)):
        wanted, tolerance = expected[name], expected["{tolerance}" + name]
        print(f"{{name}} should be {{wanted.shape}}:", wanted, f"and is {{found.shape}}:", found, sep="\\n")
        if found.shape == wanted.shape:
            found, wanted = found.astype(float), wanted.astype(float)
            close = (abs(found - wanted) <= tolerance) | (numpy.isnan(found) & numpy.isnan(wanted))
        agrees = agrees and found.shape == wanted.shape and (close | numpy.isinf(tolerance)).all()
    print("They agree." if agrees else "They disagree.")
    return 0 if agrees else 1


if __name__ == "__main__":
    raise SystemExit(main())
"""
_EARLIER_RUN = f"""
    run(dict(numpy.load(here / "{EARLIER}")))"""
_MEMORY_LIMIT = """
    import resource

    held = int(pathlib.Path("/proc/self/status").read_text().split("VmData:")[1].split()[0])
    resource.setrlimit(resource.RLIMIT_DATA, (held * 1024 + {} * 2**20,) * 2)"""


def save(run: Path, manifest: HuntManifest, discovery: Discovery) -> None:
    folder, exhibit = run / discovery.disagreement.folder, discovery.exhibit
    values = {name: each.value for name, each in exhibit.expected.items()}
    tolerances = {_TOLERANCE + name: np.asarray(each.tolerance) for name, each in exhibit.expected.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with files.replacing(folder / MODEL) as file:
            file.write(exhibit.case.serialised)
        write_npz(folder / INPUT, exhibit.case.inputs)
        if len(exhibit.feeds) > 1:
            write_npz(folder / EARLIER, exhibit.feeds[0])
        write_npz(folder / EXPECTED, values | tolerances)
        files.write_text(folder / SCRIPT, _script(manifest, discovery))
    except OSError as error:
        raise StorageError(
            f"{folder} can't be written; the disk may be full ({error}). Make room, then resume."
        ) from error


def load(folder: Path) -> tuple[bytes, list[Arrays], dict[str, Expected]]:
    """Return the model, the inputs of each run, and what the last run should give."""
    try:
        model = (folder / MODEL).read_bytes()
        names = [output.name for output in onnx.load_from_string(model).graph.output]
        feeds = [_arrays(folder / name) for name in [EARLIER] * (folder / EARLIER).exists() + [INPUT]]
        stored = _arrays(folder / EXPECTED)
        return model, feeds, {name: Expected(stored[name], stored[_TOLERANCE + name]) for name in names}
    except Exception as error:
        raise InputError(f"{folder} is damaged ({brief(error)}). Restore it from a copy.") from error


def _arrays(file: Path) -> Arrays:
    with np.load(file) as stored:
        return dict(stored)


def as_text(model: bytes) -> str:
    """In ONNX's own syntax."""
    return onnx.printer.to_text(onnx.load_from_string(model)).strip()


def _script(manifest: HuntManifest, discovery: Discovery) -> str:
    disagreement, model = discovery.disagreement, discovery.exhibit.case.serialised
    name, settings = disagreement.runtimes[0], manifest.settings
    witnesses = f", as do these: {', '.join(disagreement.agreeing)}" * bool(disagreement.agreeing)
    story = [
        *["CONFIDENTIAL: this folder holds weights of your model."] * disagreement.holds_weights,
        f"{name} {manifest.runtimes[name]}, {disagreement.subject}: {disagreement.outcome}.",
        disagreement.detail,
        f"An evaluation in float64 gives {EXPECTED}{witnesses}.",
        "This script exits with 0 once the runtime agrees. The model is:",
        "",
        *as_text(model).splitlines(),
    ]
    comment = "".join(f"# {' '.join(line.splitlines())}".rstrip()[:400] + "\n" for line in story)
    memory = _MEMORY_LIMIT.format(settings.memory_mb) if disagreement.outcome == "out of memory" else ""
    places = {"model": MODEL, "input": INPUT, "expected": EXPECTED, "tolerance": _TOLERANCE}
    earlier = _EARLIER_RUN * (len(discovery.exhibit.feeds) > 1)
    main = _MAIN.format(seconds=settings.timeout, memory=memory, earlier=earlier, **places)
    return f"{comment}\n{manifest.lineup.file(name).read_text('utf-8-sig')}{main}"
