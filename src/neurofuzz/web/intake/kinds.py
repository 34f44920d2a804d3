"""The kinds of file that a project may hold, by suffix."""

from pathlib import PurePosixPath

from neurofuzz.errors import InputError
from neurofuzz.files import MEGABYTE

MODELS = (".onnx", ".tflite", ".prototxt")
CAFFE_WEIGHTS = (".caffemodel",)
ONNX_WEIGHTS = (".data", ".onnx_data", ".bin", ".weights")
PICTURES = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".bmp": "BMP",
    ".webp": "WEBP",
}
SOUNDS = {".wav": "WAV", ".flac": "FLAC", ".ogg": "OGG", ".mp3": "MP3"}
VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif")
ARRAYS, HDF5, MATLAB, EDF = (".npy", ".npz"), (".h5", ".hdf5"), ".mat", ".edf"
WORKBOOKS = (".xlsx", ".xls", ".ods")
TABLES = (".csv", ".tsv", *WORKBOOKS)
MEDIA = (*PICTURES, *SOUNDS, *VIDEOS, EDF)
SEEDS = (*MEDIA, *ARRAYS, *HDF5, MATLAB, *TABLES)
STORED = (*MODELS, *CAFFE_WEIGHTS, *ONNX_WEIGHTS, *SEEDS)
TARGET, ARCHIVE = ".toml", ".zip"
MOST_TARGET_BYTES = MEGABYTE
ACCEPTED = (*STORED, TARGET, ARCHIVE)
_CODE = (".py", ".pyc", ".pkl", ".pickle", ".joblib", ".pt", ".pth", ".pt2", ".ts", ".torchscript", ".ckpt")
_MAY_HOLD_CODE = (".keras", ".h5", ".hdf5", ".pb")
RUNS_CODE = (
    "such a file can run code when it is loaded. Export the model as ONNX or TFLite, or test it with the command line "
    "on your own machine."
)


def suffix(name: object) -> str:
    return PurePosixPath(str(name)).suffix.lower()


def require_accepted(name: str, accepted: tuple[str, ...] = ACCEPTED) -> None:
    if suffix(name) in accepted:
        return
    if suffix(name) in (*_CODE, *_MAY_HOLD_CODE):
        raise InputError(f"{name} is refused: {RUNS_CODE}")
    raise InputError(f"{name} is refused: it is none of {', '.join(accepted)}. Convert it, or leave it out.")
