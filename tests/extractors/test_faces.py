"""dlib's engine against dlib's own code, and the ONNX engine on small graphs whose right answers are known."""

import json

import numpy as np
import pytest

from earmark import ModelError
from earmark.model.faces import DLIB_FILES, open_face_model

dlib, onnx = pytest.importorskip("dlib"), pytest.importorskip("onnx")
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


def test_the_vectors_are_dlibs_own(dlib_weights, data):
    from earmark.training.av_set import read_photo

    grey = read_photo(data / "faces/s01/01.pgm")
    image = (np.pad(grey, [(30, 30), (50, 10), (0, 0)]) * [1, 0.8, 0.6]).astype(np.uint8)
    network, landmarks = (str(dlib_weights / each.name) for each in DLIB_FILES)
    for _ in range(2):  # The second engine comes from the cache.
        engine = open_face_model(dlib_weights).load(1)
        (face,) = engine.detect(image)
        assert np.abs((face.box[:2] + face.box[2:]) / 2 - [96, 96]).max() < 12
        shape = dlib.shape_predictor(landmarks)(image, dlib.rectangle(*face.box.round().astype(int).tolist()))
        theirs = dlib.face_recognition_model_v1(network).compute_face_descriptor(image, shape)
        np.testing.assert_allclose(engine.embed(engine.align(image, face)), theirs, atol=1e-5)


def yunet(path):
    """Has YuNet's inputs and outputs. It takes a red cell of 32 pixels for the middle of a face of 112."""
    nodes, constants, outputs = [], {}, []
    for stride in 8, 16, 32:
        window = {"kernel_shape": [stride] * 2, "strides": [stride] * 2}
        nodes.append(onnx.helper.make_node("AveragePool", ["input"], [f"cells{stride}"], **window))
        biases = {"cls": [0], "obj": [1], "bbox": [0.5, 0.5, *[np.log(3.5)] * 2], "kps": (TEMPLATE.ravel() - 40) / 32}
        for kind, bias in biases.items():
            name, kernel = f"{kind}_{stride}", np.zeros((len(bias), 3, 1, 1), np.float32)
            kernel[0, :, 0, 0] = np.array([-1, -1, 1]) / 255 * (name == "cls_32")  # In BGR.
            shape = np.array([1, -1, len(bias)])
            constants |= {f"{name}w": kernel, f"{name}b": np.array(bias, np.float32), f"{name}s": shape}
            nodes += [
                onnx.helper.make_node(
                    "Conv", [f"cells{stride}", f"{name}w", f"{name}b"], [f"{name}c"], kernel_shape=[1, 1]
                ),
                onnx.helper.make_node("Transpose", [f"{name}c"], [f"{name}t"], perm=[0, 2, 3, 1]),
                onnx.helper.make_node("Reshape", [f"{name}t", f"{name}s"], [name]),
            ]
            outputs.append(onnx.helper.make_tensor_value_info(name, 1, [1, (640 // stride) ** 2, len(bias)]))
    inputs = [onnx.helper.make_tensor_value_info("input", 1, [1, 3, 640, 640])]
    tensors = [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = onnx.helper.make_graph(nodes, "yunet", inputs, outputs, tensors)
    onnx.save(onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 11)]), path)


def embedder(path, side):
    """Gives the mean of each channel in each of 7 by 7 patches, and so shows what it was fed."""
    step = side // 7
    text = f"""<ir_version: 8, opset_import: ["": 13]> e (float[N, 3, {side}, {side}] data) => (float[N, 3, 7, 7] y) {{
        y = AveragePool<kernel_shape = [{step}, {step}], strides = [{step}, {step}]>(data) }}"""
    onnx.save(onnx.parser.parse_model(text), path)


def scene(colours, left=160, top=96, size=(288, 416)):
    """A face of 7 by 7 coloured patches, with its red middle on the cell at `left` and `top`."""
    image = np.zeros((*size, 3), np.uint8)
    image[top - 40 : top + 72, left - 40 : left + 72] = np.kron(colours, np.ones((16, 16, 1)))
    image[top : top + 32, left : left + 32] = 255, 0, 0
    return image


COLOURS = np.random.default_rng(0).integers(0, 200, (7, 7, 3))


@pytest.fixture
def folder(tmp_path):
    yunet(tmp_path / "face_detection_yunet.onnx")
    return tmp_path


def patches(image):
    return image.reshape(7, len(image) // 7, 7, -1, 3).mean(axis=(1, 3)).transpose(2, 0, 1)


def test_sface_gets_an_aligned_rgb_face(folder):
    embedder(folder / "face_recognition_SFace.onnx", 112)
    engine, image = open_face_model(folder).load(1), scene(COLOURS)
    (face,) = engine.detect(image)
    np.testing.assert_allclose(face.box, [120, 56, 232, 168], atol=0.01)
    wanted = patches(image[56:168, 120:232]).ravel()
    np.testing.assert_allclose(engine.embed(engine.align(image, face)), wanted, atol=0.5)
    assert engine.detect(np.ascontiguousarray(image[..., ::-1])) == []

    # Twice the size and turned by a right angle, it is the same face.
    large = np.ascontiguousarray(np.rot90(image.repeat(2, 0).repeat(2, 1)))
    x, y = 2 * face.landmarks.T + 0.5
    turned = type(face)(face.box, np.column_stack([y, len(large) - 1 - x]))
    np.testing.assert_allclose(engine.embed(engine.align(large, turned)), wanted, atol=0.5)


def test_a_large_picture_is_searched_small_and_gives_its_own_pixels(folder):
    embedder(folder / "sface.onnx", 112)
    (face,) = open_face_model(folder).load(1).detect(scene(COLOURS, size=(640, 640)).repeat(2, 0).repeat(2, 1))
    np.testing.assert_allclose(face.box, [240, 112, 464, 336], atol=0.01)


def test_vggface2_gets_a_wide_box_in_bgr_less_its_mean(folder):
    embedder(folder / "senet50_ft.onnx", 224)
    engine, image = open_face_model(folder).load(1), scene(np.broadcast_to([10, 100, 200], (7, 7, 3)))
    crop = engine.align(image, engine.detect(image)[0])
    assert crop[20].any(axis=1).sum() == pytest.approx(256 / 1.3, abs=3)
    wanted = np.array([200, 100, 10]) - [91.4953, 103.8827, 131.0912]
    np.testing.assert_allclose(engine.embed(crop).reshape(3, 7, 7)[:, 1, 1], wanted, atol=0.01)


def test_another_embedder_must_be_described(folder):
    embedder(folder / "arcface.onnx", 112)
    with pytest.raises(ModelError, match=r"input is unknown.*embedder\.json"):
        open_face_model(folder)
    ids = set()
    for settings in {"mean": 127.5, "scale": 127.5}, {"mean": [127.5] * 3, "scale": 127.5, "channels": "RGB"}, {}:
        (folder / "embedder.json").write_text(json.dumps(settings))
        ids.add((spec := open_face_model(folder)).id)
        assert spec.load(1).embed(np.full((112, 112, 3), 255, np.uint8)) == pytest.approx(1 if settings else 255)
    assert len(ids) == 2
    for text in '{"sides": 1}', '{"crop": "round"}', "[", '{"mean": [1, 2]}', '{"side": 224}':
        (folder / "embedder.json").write_text(text)
        with pytest.raises(ModelError, match=r"embedder\.json"):
            open_face_model(folder).load(1)


def test_files_that_are_not_what_they_should_be(folder):
    with pytest.raises(ModelError, match="is not a face model"):
        open_face_model(folder)
    (folder / "sface.onnx").write_text("version https://git-lfs")
    with pytest.raises(ModelError, match=r"sface\.onnx: is damaged"):
        open_face_model(folder).load(1)
    embedder(folder / "sface.onnx", 112)
    for spoil in lambda path: embedder(path, 112), lambda path: path.write_text("no"), lambda path: path.write_text(""):
        spoil(folder / "face_detection_yunet.onnx")
        with pytest.raises(ModelError, match="is not YuNet"):
            open_face_model(folder).load(1).detect(scene(COLOURS))


def test_onnx_faces_give_a_cosine_until_they_are_calibrated(folder, earmark, monkeypatch, dlib_weights):
    from PIL import Image

    embedder(folder / "sface.onnx", 112)
    monkeypatch.chdir(folder)
    rng = np.random.default_rng(1)
    for person, colours in enumerate(rng.integers(20, 180, (6, 7, 7, 3))):
        for shot in range(3):
            image = scene(colours + rng.integers(-20, 20, colours.shape), 64 + 32 * shot)
            Image.fromarray(image).save(f"{person}-{shot}.png")
    pairs = [(a, b, shot) for a in range(6) for b in range(6) for shot in (1, 2)]
    (folder / "trials").write_text("".join(f"{a}-0.png {b}-{n}.png {'non' * (a != b)}target\n" for a, b, n in pairs))
    monkeypatch.setenv("EARMARK_FACE_MODEL", str(folder))
    plain = earmark("verify", "0-0.png", "0-1.png", "--faces", "-m", "builtin")
    assert plain.code == 2 and plain.out.startswith("face cosine 0.9") and "earmark faces calibrate" in plain.err
    assert earmark("score", "trials", "-o", "scores", "--faces", "-m", "builtin").code == 2
    assert earmark("faces", "calibrate", "trials", "-o", "fitted", "-m", "builtin").code == 0
    for test, code in ("0-1.png", 0), ("1-1.png", 1):
        assert earmark("verify", "0-0.png", test, "--faces", "-m", "fitted", "--false-accepts", 0.1).code == code

    # A gallery remembers both models, and refuses another engine.
    assert earmark("enroll", "g", "Ann", "0-0.png", "--faces", "-m", "fitted").code == 0
    monkeypatch.setenv("EARMARK_FACE_MODEL", str(dlib_weights))
    assert earmark("verify", "--gallery", "g", "Ann", "0-2.png", "--faces", "--false-accepts", 0.1).code == 0
    refused = earmark("enroll", "g", "Ann", "0-1.png", "--faces", "--face-model", dlib_weights)
    assert refused.code == 2 and f"was made with {folder}" in refused.err
