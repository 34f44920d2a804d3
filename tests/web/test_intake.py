"""What the sandbox lets into a project, and what a target may name."""

import io
import pickle
import stat
import tomllib
import wave
import zipfile

import flatbuffers
import h5py
import numpy as np
import onnx
import pytest
import tomli_w
from ai_edge_litert import schema_py_generated as tflite
from onnx import TensorProto, helper
from pydantic import create_model

from examples.large.caffe_weights import write_caffemodel
from neurofuzz.errors import InputError
from neurofuzz.target.schema import ModelSpec, TargetSpec
from neurofuzz.web.intake import keys, targets, uploads
from tests.web import samples
from tests.web.samples import array, noise, picture, zipped

ONNX = samples.tiny_model().SerializeToString()
CAFFE = """
layer { name: "x" type: "Input" top: "x" input_param { shape { dim: 1 dim: 4 } } }
layer { name: "y" type: "InnerProduct" bottom: "x" top: "y" inner_product_param { num_output: 2 } }
"""


@pytest.fixture
def admit(tmp_path):
    def admit_files(files, most_mb=1):
        (received := tmp_path / "received").mkdir()
        for name, content in files.items():
            (received / name).write_bytes(content)
        return uploads.admit(received, tmp_path / "unpacked", "seeds", most_mb)

    return admit_files


def stored(folder):
    root = folder / "unpacked"
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


def tflite_model(custom=None, external=False):
    """y = relu(x)"""

    def made(kind, **fields):
        vars(table := kind()).update(fields)
        return table

    code = tflite.BuiltinOperator.CUSTOM if custom else tflite.BuiltinOperator.RELU
    tensors = [made(tflite.TensorT, name=name, shape=[1, 4]) for name in "xy"]
    operators = [made(tflite.OperatorT, inputs=[0], outputs=[1])]
    model = made(
        tflite.ModelT,
        version=3,
        buffers=[tflite.BufferT()],
        operatorCodes=[made(tflite.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, customCode=custom)],
        subgraphs=[made(tflite.SubGraphT, tensors=tensors, inputs=[0], outputs=[1], operators=operators)],
        externalBufferGroups=[made(tflite.ExternalBufferGroupT, name="../weights")] if external else None,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def external(location, name="gains"):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[4], data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=location)
    return tensor


def hiding(place, tensor):
    model, constant = samples.tiny_model(), helper.make_node("Constant", [], ["hidden"], value=tensor)
    branch = helper.make_graph([], "branch", [], [], [tensor])
    match place:
        case "initializer":
            model.graph.initializer[0].CopyFrom(tensor)
        case "constant":
            model.graph.node.append(constant)
        case "subgraph":
            outer = helper.make_graph([helper.make_node("Loop", [], [], body=branch)], "outer", [], [])
            model.graph.node.append(helper.make_node("If", ["x"], ["z"], then_branch=outer))
        case "function":
            model.functions.append(helper.make_function("own", "f", [], ["hidden"], [constant], []))
        case "function's default":
            model.functions.add(name="f").attribute_proto.append(helper.make_attribute("value", tensor))
        case "sparse":
            model.graph.sparse_initializer.add().values.CopyFrom(tensor)
    return model.SerializeToString()


def test_each_format_is_read(admit, tmp_path):
    write_caffemodel(tmp_path / "weights", {"y": [np.ones((2, 4), np.float32), np.zeros(2, np.float32)]})
    result = admit(
        {
            "a.onnx": hiding("initializer", external("a.onnx.data")),
            "a.onnx.data": np.ones(4, np.float32).tobytes(),
            "b.tflite": tflite_model(),
            "deploy.prototxt": CAFFE.encode(),
            "iteration_9.caffemodel": (tmp_path / "weights").read_bytes(),
        }
    )
    models = [model for entry in result["entries"] for model in entry["facts"]["models"]]
    assert [(each["kind"], each["inputs"][0]["shape"], each["outputs"][0]["shape"]) for each in models] == [
        ("ONNX model", (4,), (4,)),
        ("TFLite model", (4,), (4,)),
        ("Caffe model", (4,), (2,)),
    ]
    assert models[0]["needs"] == ["a.onnx", "a.onnx.data"]
    assert models[2]["keys"] == {"path": "deploy.prototxt", "weights": "iteration_9.caffemodel"}


def test_seeds_of_each_kind_are_let_in(admit, tmp_path):
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(16))
    loose = {"a.PNG": picture(), "b.jpg": picture("JPEG"), "c.wav": sound.getvalue(), "d.gif": picture("GIF")}
    tables = {"e.npy": array(np.ones(4)), "f.npz": array(np.ones(4), np.savez), "g.csv": "µ\n1".encode("utf-16")}
    tables["h.h5"] = hdf5(lambda file: file.update({"group/x": np.ones(4)}))
    admit(loose | tables)
    assert stored(tmp_path) == [*tables, *(f"seeds/{name}" for name in loose)]


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        (["a.png", "README.txt"], ["photos/a.png"]),
        (["cats/a.png", "__MACOSX/cats/._a.png", "cats/.DS_Store"], ["cats/a.png"]),
        (["0\\a.png", "1\\cafe\u0301 9.41\u202fAM.png"], ["photos/0/a.png", "photos/1/café 9.41 AM.png"]),
        (["work/tiny.toml", "work/seeds/a.png"], ["seeds/a.png"]),
    ],
)
def test_an_archive_unpacks_where_one_would_expect(admit, tmp_path, held, expected):
    result = admit({"photos.zip": zipped({name: b"" if name.endswith("toml") else picture() for name in held})})
    assert stored(tmp_path) == expected
    assert result["left_out"] == [name for name in held if name == "README.txt"]
    assert [name for name, _ in result["targets"]] == ["tiny"] * ("work/tiny.toml" in held)


@pytest.mark.parametrize(
    ("place", "written", "model"),
    [
        ("work/tiny.toml", "tiny.onnx", "work/tiny.onnx"),
        ("targets/new/tiny.toml", "../../models/tiny.onnx", "models/tiny.onnx"),
        ("targets/tiny.toml", "..\\models\\tiny.onnx", "models/tiny.onnx"),
    ],
)
def test_a_target_in_a_subfolder_is_found_with_its_files(admit, tmp_path, place, written, model):
    held = {place: samples.TARGET.replace("tiny.onnx", written), model: ONNX, "tools/ruff.toml": "fix = true"}
    result = admit({"all.zip": zipped(held)})
    ((name, text),) = result["targets"]
    assert (name, tomllib.loads(text)) == ("tiny", tomllib.loads(samples.TARGET.replace("tiny.onnx", f"all/{model}")))
    assert (stored(tmp_path), result["left_out"]) == ([f"all/{model}"], ["all/tools/ruff.toml"])


def link_in_zip():
    link = zipfile.ZipInfo("a.png")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    return zipped({link: "../../secret.key"})


def understated_zip():
    content = bytearray(zipped({"a.csv": bytes(3 * 2**20)}))
    size = content.rindex(b"PK\x01\x02") + 24
    content[size : size + 4] = (10).to_bytes(4, "little")
    return bytes(content)


def with_operator(op_type, domain):
    model = samples.tiny_model()
    model.graph.node.append(helper.make_node(op_type, ["x"], ["z"], domain=domain))
    return model.SerializeToString()


def caffe_with(layer):
    return {"n.prototxt": f'{CAFFE} layer {{ name: "z" top: "z" {layer} }}'.encode(), "n.caffemodel": b""}


def hdf5(fill):
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        fill(file)
    return buffer.getvalue()


PICKLE = pickle.dumps({"weights": [1.0]})
REFUSED = [
    *(({name: PICKLE}, "can run code") for name in ("m.py", "m.pkl", "m.pt", "m.PT2", "m.keras", "m.pb")),
    ({"m.h5": hdf5(lambda file: file.attrs.update(model_config="{}"))}, "can run code"),
    ({"a.h5": hdf5(lambda file: file.update(x=h5py.ExternalLink("../b.h5", "x")))}, "'x' is kept in another file"),
    ({"a.mat": hdf5(lambda file: file.create_dataset("x", (4,), "f", external="../b"))}, "kept in another file"),
    *(({name: PICKLE + b"\0"}, f"{name} is damaged") for name in ("a.h5", "a.mat", "a.edf", "a.xls")),
    ({"a.xlsx": zipped({"a": b""})}, "a.xlsx can't be read as a workbook"),
    ({"m.exe": b""}, "is refused"),
    ({"m.onnx": PICKLE}, "ONNX"),
    ({"m.onnx": b""}, "not an ONNX model"),
    ({"m.tflite": ONNX}, "not the TFLite file"),
    ({"m.tflite": tflite_model(custom="FlexReadFile")}, "would run TensorFlow"),
    ({"m.tflite": tflite_model(external=True)}, "weights in other files"),
    ({"m.onnx": with_operator("PyOp", "ai.onnx.contrib")}, "needs code from outside"),
    ({"m.onnx": with_operator("EPContext", "com.microsoft")}, "needs code from outside"),
    ({"m.onnx": hiding("initializer", external("m.data"))}, "is missing"),
    ({"m.onnx": ONNX, "other.bin": PICKLE}, "belongs to no model"),
    ({"m.caffemodel": PICKLE}, "belongs to no model"),
    ({"n.prototxt": CAFFE.encode(), "n.caffemodel": PICKLE}, "may be damaged"),
    (caffe_with('type: "Python"'), "type 'Python'"),
    (caffe_with(r'type: "\120ython"'), "are not allowed"),
    (caffe_with('type: "ReLU" hdf5_output_param { file_name: "out" }'), "'file_name' names a file"),
    (caffe_with('type: "ReLU" transform_param < mean_file: "../mean" >'), "'mean_file' names a file"),
    (caffe_with('type: "ImageData" image_data_param { source: "../list" }'), "'source' names a file"),
    *(({f"cut.{kind}": noise(kind)[:-600]}, f"cut.{kind}") for kind in ("png", "jpeg", "bmp", "webp", "tiff")),
    ({"cut.npy": array(np.ones(40))[:-8]}, "cut.npy is damaged"),
    ({"a.png": picture("EPS")}, "not the .png file"),
    ({"a.png": picture("JPEG")}, "not the .png file"),
    ({"a.mp4": b"ffconcat version 1.0\nfile ../other.mp4"}, "not the .mp4 file"),
    ({"a.wav": PICKLE}, "not the .wav file"),
    ({"a.csv": ONNX}, "not the .csv file"),
    ({"a.npy": PICKLE}, "not the .npy file"),
    ({"a.npy": array(np.array([{}]))}, "pickled objects"),
    ({"a.npz": array(np.array([{}]), np.savez)}, "pickled objects"),
    ({"a.npz": array(np.zeros(2**18), np.savez_compressed)}, "limit of 1 MB"),
    ({"a.zip": zipped({"a.csv": b"0" * 2**20, "b.csv": b"0"})}, "limit of 1 MB"),
    ({"a.zip": zipped({"a.npz": array(np.zeros(2**18), np.savez_compressed)})}, "limit of 1 MB"),
    ({"a.zip": understated_zip()}, "can't be unpacked"),
    ({"a.zip": PICKLE}, "can't be unpacked"),
    ({"a.zip": link_in_zip()}, "is a link"),
    ({"a.zip": zipped({"inner.zip": b""})}, "is refused"),
    ({"a.zip": zipped({"a.png": picture(), "setup.py": b""})}, "can run code"),
    ({"a.zip": zipped({"a.png": picture(), "./a.png": picture()})}, "twice"),
    *(({"a.zip": zipped({name: picture()})}, "not inside") for name in ("../a.png", "/a.png", "b/../../a.png")),
    *(({"a.zip": zipped({name: picture()})}, "won't do") for name in ("C:/a.png", "a\n.png")),
]


@pytest.mark.parametrize(("files", "reason"), REFUSED, ids=[f"{min(files)}: {reason}" for files, reason in REFUSED])
def test_an_upload_is_refused(admit, tmp_path, files, reason):
    with pytest.raises(InputError, match=reason):
        admit(files)
    assert {path.name for path in tmp_path.iterdir()} == {"received", "unpacked"}


@pytest.mark.parametrize("place", ["initializer", "constant", "subgraph", "function", "function's default", "sparse"])
@pytest.mark.parametrize("is_absolute", [False, True])
def test_external_data_stays_inside(admit, tmp_path, place, is_absolute):
    (outside := tmp_path / "outside.data").write_bytes(bytes(16))
    with pytest.raises(InputError, match=r"external data: .* is not inside the project"):
        admit({"m.onnx": hiding(place, external(str(outside) if is_absolute else "../outside.data"))})


@pytest.fixture
def load(tmp_path):
    """Loads the tiny target with one key changed. Beside the project lie files that would do, were they allowed."""
    for folder in (tmp_path, project := tmp_path / "files"):
        (folder / "rows").mkdir(parents=True)
        onnx.save(samples.tiny_model(), folder / "tiny.onnx")
        for seeds in (folder / "x.npy", folder / "rows" / "x.npy"):
            np.save(seeds, np.zeros((2, 4)))
        np.savez(folder / "both.npz", x=np.zeros((3, 4)), y=np.zeros(3))
        (folder / "array.csv").write_text("name,index\na,0\nb,1\nc,2\nd,3\n")
    (project / "link.npy").symlink_to(tmp_path / "x.npy")
    (project / "linked").mkdir()
    (project / "linked" / "x.npy").symlink_to(tmp_path / "x.npy")
    (project / "up").symlink_to(tmp_path)
    (project / "x.data").write_bytes(picture("EPS"))
    (project / "leaky.onnx").write_bytes(hiding("initializer", external("../x.data")))

    def load_with(key, value):
        table = given = tomllib.loads(samples.TARGET)
        *way, last = key.split(".")
        for name in way:
            table = table.setdefault(name, {})
        table[last] = value
        given.get("patients", {}).setdefault("id", "Patient")
        (tmp_path / "target.toml").write_text(tomli_w.dumps(given))
        return targets.build(targets.read(tmp_path / "target.toml"), project, "tiny")

    return load_with


@pytest.mark.parametrize(("seeds", "count"), [("x.npy", 2), ("./rows/", 2), ("both.npz:x", 3)])
def test_a_target_may_name_the_files_of_its_project(load, seeds, count):
    assert len(load("inputs.x.seeds", seeds).space.seeds) == count


def test_a_target_may_describe_a_device(load):
    assert list(load("device.electrodes", "array.csv").limits.device.names) == list("abcd")
    assert list(load("device.electrodes", [{"name": name} for name in "wxyz"]).limits.device.names) == list("wxyz")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model.python", "encoder.py:model"),
        ("model.code", "layers.py"),
        ("model.reset", "reset"),
        ("model.pulse2percept", {}),
        ("device.implant", "ArgusII"),
        ("device.options", {"x": 1}),
        ("search.features", "hf:someone/network"),
        ("inputs.x.encoded", True),
    ],
)
def test_keys_that_run_code_are_refused(load, key, value):
    with pytest.raises(InputError, match=f"{key}: the web service refuses this key"):
        load(key, value)


@pytest.mark.parametrize("key", [{"python": "plant.py:make"}, {"module": "os"}, {"arguments": {"xml_file": "/a"}}])
def test_a_plant_cannot_choose_code(key):
    with pytest.raises(InputError, match=f"plant.{min(key)}: the web service refuses"):
        keys.require_allowed({"plant": {"id": "Pendulum-v1"} | key})


def test_a_key_that_the_schema_gains_is_refused_until_it_is_allowed():
    model = create_model("Later", __base__=ModelSpec, plugin=(str, ""), per_frame=(bool | dict[str, str], False))
    later = create_model("Later", __base__=TargetSpec, model=(model, ...))
    for added in ({"plugin": "a.so"}, {"per_frame": {"plugin": "a.so"}}):
        spec = later.model_validate(tomllib.loads(samples.TARGET) | {"model": added})
        with pytest.raises(InputError, match="plugin: the web service refuses"):
            keys.require_allowed(targets.given_keys(spec))


@pytest.mark.parametrize(
    "key",
    [
        *("model.path", "model.weights", "inputs.x.seeds", "inputs.x.rows", "inputs.x.labels"),
        *("device.electrodes", "search.profile", "patients.table"),
    ],
)
@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("../x.npy", "not inside"),
        ("rows/../../x.npy", "not inside"),
        ("../both.npz:x", "not inside"),
        ("{outside}/x.npy", "not inside"),
        ("~/x.npy", "not inside"),
        (".", "not inside"),
        ("**/*.npy", "a pattern"),
        ("hf:someone/seeds", "won't do"),
        ("link.npy", "is a link"),
        ("linked", "is a link"),
        ("up/x.npy", "is a link"),
        ("x.data", "is refused"),
        ("absent.npy", "there is no"),
    ],
)
def test_no_path_leaves_the_project(load, tmp_path, key, path, reason):
    with pytest.raises(InputError, match=f"{key}: .*{reason}"):
        load(key, path.format(outside=tmp_path))


def test_a_model_is_looked_through_again_when_it_is_loaded(load):
    with pytest.raises(InputError, match="not inside"):
        load("model.path", "leaky.onnx")
    with pytest.raises(InputError, match="is a folder"):
        load("model.path", "rows")


def test_the_files_that_a_target_uses_are_known():
    given = {"model": {"path": "a/b.onnx"}, "inputs": {"x": {"seeds": "c.npz:x", "labels": "folders"}}}
    assert keys.files_used(given) == ["a", "c.npz"]
    assert keys.files_used({"search": {"profile": "./d/"}}) == ["d"]
