"""Inference runtimes for ONNX models, one to a file. A file's name, with - for _, is its runtime's name.

A file stands alone, since its text is copied into the scripts that reproduce a disagreement. It defines:

    VERSION                   the runtime's version
    load(model: bytes)        a function from a dict of named arrays to the list of the model's outputs
    UNSUPPORTED               optional: a regular expression for errors that openly decline a model
    LEAST_RANK                optional: the fewest axes that its tensors can have
    FORKED                    optional: when a hunt takes a fresh copy of the process: "each model" (or True),
                              "each batch" (and before any model that is reported), or "after a crash"
    PACKED                    optional: true if loading a model is slow, so that a hunt should join many into one
    ENGINE                    optional: shared by files that are settings of one runtime

The function that `load` returns may have an attribute `kernels`: a function that lists what the runtime really ran, as
pairs of a kernel's description and text that names the values which it computed. The agent steers by these.
"""

from pathlib import Path

from neurofuzz.errors import InputError, suggest

BUILT_IN = {path.stem.replace("_", "-"): path for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}
INTERPRETER, SECOND_OPINION = "pytorch", "onnx-reference"
DEFAULT = [name for name in BUILT_IN if name != SECOND_OPINION]


def file_of(name: str, folder: Path = Path()) -> Path:
    """`name` is that of a built-in runtime, or the path of a user's own file."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if not name.endswith(".py"):
        raise InputError(f"there is no runtime '{name}'. {suggest(name, BUILT_IN)}")
    if not (path := folder / Path(name).expanduser()).is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    return path.absolute()


def name_of(file: Path) -> str:
    return file.stem.replace("_", "-")
