import zipfile

import cv2
import numpy as np
import pytest
import soundfile
from PIL import Image

from neurofuzz import InputError
from neurofuzz.files import pictures
from neurofuzz.space import seeds
from neurofuzz.target.inputs import build_space
from neurofuzz.target.schema import InputSpec

RAMP = np.tile(np.linspace(0, 1, 16), (16, 1))
GREY = Image.fromarray(np.uint8(np.rint(RAMP * 255)))
PICTURE = {"shape": [8, 8], "layout": "HW", "range": [0, 2]}
PATIENT = {"shape": [2], "low": [0, 0], "high": [1, 2000]}


def load(folder, source, keys=PICTURE, **more):
    space = build_space({"x": InputSpec(**keys | {"seeds": source} | more)}, {}, folder)
    return space.split(space.seeds.x)["x"]


@pytest.mark.parametrize(
    ("name", "image"),
    [
        *[(f"{mode}.png", GREY.convert(mode)) for mode in ("L", "RGB", "RGBA", "LA", "P")],
        ("sixteen.png", Image.fromarray(np.uint16(RAMP * 65535))),
        ("sixteen.tif", Image.fromarray(np.uint16(RAMP * 65535))),
        ("float.tiff", Image.fromarray(np.float32(RAMP))),
        ("cmyk.jpg", GREY.convert("CMYK")),
        ("LOUD NAME é.JPEG", GREY.resize((320, 48), Image.Resampling.NEAREST)),
    ],
)
def test_any_picture_comes_to_the_inputs_shape_and_range(tmp_path, name, image):
    image.save(tmp_path / name)
    np.testing.assert_allclose(load(tmp_path, ".")[0], 2 * RAMP.reshape(8, 2, 8, 2).mean((1, 3)), atol=0.03)


def test_a_phone_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    GREY.save(tmp_path / "photo.png", exif=exif)
    assert load(tmp_path, "photo.png")[0, 0, 0] > 1.8


def test_colour_goes_to_the_right_channels(tmp_path):
    Image.new("RGB", (5, 3), (255, 0, 0)).save(tmp_path / "red.png")
    planes = {"shape": [3, 2, 4], "layout": "CHW", "range": [0, 1]}
    assert load(tmp_path, "*.png", planes)[0].mean((1, 2)).tolist() == [1, 0, 0]
    assert load(tmp_path, "*.png", planes, channels="BGR")[0].mean((1, 2)).tolist() == [0, 0, 1]
    np.testing.assert_allclose(load(tmp_path, "red.png"), 2 * 0.299, 1e-5)


def test_litter_in_a_folder_is_passed_over(tmp_path):
    GREY.save(tmp_path / "a.png")
    for litter in ("._a.png", ".DS_Store", "Thumbs.db", "labels.csv"):
        (tmp_path / litter).write_bytes(b"\0litter")
    assert len(load(tmp_path, ".")) == 1


def test_arrays(tmp_path):
    values = np.random.default_rng(0).random((3, 8, 8), np.float32)
    np.save(tmp_path / "stack.npy", values)
    np.save(tmp_path / "one.npy", values[0])
    np.savez(tmp_path / "flat.npz", pictures=values.reshape(3, -1), labels=np.arange(3))
    np.savez(tmp_path / "two.npz", train=values, test=np.full((2, 28, 28), 255, np.uint8))
    np.testing.assert_array_equal(load(tmp_path, "stack.npy"), values)
    np.testing.assert_array_equal(load(tmp_path, "one.npy"), values[:1])
    np.testing.assert_array_equal(load(tmp_path, "flat.npz"), values)
    np.testing.assert_allclose(load(tmp_path, "two.npz:test"), np.full((2, 8, 8), 2), 1e-6)
    with pytest.raises(InputError, match=r"Name one, as in \"two.npz:train\""):
        load(tmp_path, "two.npz")


def test_rounding_just_outside_the_range_is_accepted_and_more_is_not(tmp_path):
    np.save(tmp_path / "s.npy", np.full((1, 8, 8), -3e-8))
    assert load(tmp_path, "s.npy").min() == 0
    for wrong in (255.0, np.nan):
        np.save(tmp_path / "s.npy", np.full((1, 8, 8), wrong))
        with pytest.raises(InputError, match=r"inputs\.x\.seeds: .*s\.npy.*outside the range"):
            load(tmp_path, "s.npy")


@pytest.mark.parametrize(
    "text",
    [
        "0.5,1200\n0.25,30",
        "\ufeffrho,lam\r\n0.5,1200\r\n\r\n0.25,30\r\n",
        "rho;lam\n0,5;1200\n0,25;30\n",
        "Patients of 2024\n\nid\trho\tlam\nP1\t0.5\t1.2E+03\nP2\t.25\t30\n",
        ",rho,lam\n0,0.5,1200\n1,0.25,30\n",
        ",0,1\n0,0.5,1200\n1,0.25,30\n",
        "# saved by numpy\n5.0e-01 1.2e+03\n2.5e-01 3.0e+01\n",
        '"0.5", "1200",\n"0.25", "30",\n',
    ],
)
def test_forms_of_one_table(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert load(tmp_path, "p.csv", PATIENT).tolist() == [[0.5, 1200], [0.25, 30]]


def test_columns_are_matched_by_name(tmp_path):
    (tmp_path / "p.csv").write_text("Age,Lam,RHO\n61,1200,0.5\n")
    assert load(tmp_path, "p.csv", PATIENT, names=["rho", "lam"]).tolist() == [[0.5, 1200]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5,12OO\n0.25,30\n", "line 1: column 2 holds '12OO'"),
        ("0.5,1200\n0.25\n", "line 2: column 2 is empty"),
        ('0.5,"1,200"\n', "ambiguous"),
        ("0.5,1200,3\n", "3 columns"),
        ("rho,lam\n", "no rows"),
    ],
)
def test_an_unclear_table_gets_a_message(tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load(tmp_path, "p.csv", PATIENT)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "s.npy", np.array([{}], object))
    with pytest.raises(InputError, match="can't be read"):
        load(tmp_path, "s.npy")


def test_sizes_past_the_limits_are_refused_before_they_are_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MOST_PIXELS", 100)
    monkeypatch.setattr(seeds, "MOST_BYTES", 10_000)
    GREY.save(tmp_path / "big.png")
    with pytest.raises(InputError, match="megapixels"):
        load(tmp_path, "big.png")
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(100_000))
    with pytest.raises(InputError, match="unpacks to over the limit"):
        load(tmp_path, "bomb.npz")


def test_video_is_read_at_the_inputs_rate_and_a_still_is_held(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 20, (16, 16))
    for level in range(0, 250, 25):
        writer.write(np.full((16, 16, 3), level, np.uint8))
    writer.release()
    GREY.save(tmp_path / "still.png")
    clip, last, still = load(
        tmp_path, ".", {"shape": [1, 4, 8, 8], "layout": "CTHW", "range": [0, 255], "rate": "10 Hz"}
    )
    np.testing.assert_allclose(clip[0].mean((1, 2)), [0, 50, 100, 150], atol=3)
    np.testing.assert_allclose(last[0].mean((1, 2)), [50, 100, 150, 200], atol=3)
    assert (still[0] == still[0, :1]).all()


def test_sound_keeps_its_pitch_at_another_rate(tmp_path):
    tone = 0.5 * np.sin(2 * np.pi * 440 * np.arange(44100) / 44100)
    soundfile.write(tmp_path / "tone.wav", np.stack([tone, tone], 1), 44100)
    sounds = load(tmp_path, ".", {"shape": [1600], "layout": "T", "range": [-1, 1], "rate": "16 kHz"})
    assert len(sounds) == 10
    sound = sounds[-1]
    np.testing.assert_allclose(sound, 0.5 * np.sin(2 * np.pi * 440 * np.arange(1600) / 16000), atol=0.01)
