import asyncio
import io

import numpy as np
import pytest
import transformers
from hypothesis import example, given, strategies as st
from PIL import Image
from tiny_models import LABELS, RESNET, VIT, edit, load, picture, save_model

import pyweb_tensor as pw
from pyweb_tensor.pipelines._classification import FILTERS, resize

VARIANTS = {
    "basic": ("resnet", RESNET | {"layer_type": "basic"}),
    "bottleneck": ("resnet", RESNET),
    "early strides": (
        "resnet",
        RESNET | {"downsample_in_bottleneck": True, "downsample_in_first_stage": True},
    ),
    "vit": ("vit", VIT),
}
SIDES = st.integers(1, 70)


def save(folder, variant):
    kind, settings = VARIANTS[variant]
    model = save_model(folder, transformers.AutoModelForImageClassification, kind, settings)
    if kind == "vit":
        processor = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})
    else:
        processor = transformers.ConvNextImageProcessorPil(
            size={"shortest_edge": 32}, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.25]
        )
    processor.save_pretrained(folder)
    return model, processor


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vit")
    save(folder, "vit")
    return load("image-classification", folder)


@given(SIDES, SIDES, SIDES, SIDES, st.sampled_from(list(FILTERS)))
@example(480, 640, 256, 341, 3)
@example(900, 3, 20, 20, 2)
def test_resizing_gives_the_bytes_that_pillow_does(height, width, new_height, new_width, number):
    pixels, size = picture(height, width), (new_height, new_width)
    expected = Image.fromarray(pixels).resize(size[::-1], number)
    np.testing.assert_array_equal(resize(pixels, size, size, FILTERS[number]), expected)


@pytest.mark.parametrize("variant", VARIANTS)
def test_scores_match_transformers(tmp_path, variant):
    model, processor = save(tmp_path, variant)
    images = [
        Image.fromarray(picture(*size, seed)) for seed, size in enumerate([(75, 50), (20, 31)])
    ]
    expected = model(**processor(images, return_tensors="pt")).logits.softmax(1).tolist()
    results = load("image-classification", tmp_path)(images, top_k=3)
    for result, row in zip(results, expected, strict=True):
        best = sorted(zip(row, LABELS["id2label"].values(), strict=True), reverse=True)[:3]
        assert result == [{"label": name, "score": pytest.approx(x, rel=1e-3)} for x, name in best]


def test_every_form_of_a_picture_gives_the_same_result(classify, tmp_path):
    pixels = picture(40, 50)
    image, file, exif = Image.fromarray(pixels), io.BytesIO(), Image.Exif()
    image.save(tmp_path / "a picture.png")
    exif[0x0112] = 6  # As a phone that is held upright saves it.
    image.rotate(90, expand=True).save(file, "PNG", exif=exif)
    forms = [image, image.convert("RGBA"), tmp_path / "a picture.png", file.getvalue()]
    forms += [str(forms[2]), np.asarray(forms[1]), pw.tensor(pixels)]
    expected = classify(pixels)
    assert [classify(form) for form in forms] == [expected] * len(forms)
    assert asyncio.run(classify.run_async(forms, batch_size=1)) == [expected] * len(forms)
    grey = pixels[..., 0]
    assert classify(grey) == classify(Image.fromarray(grey).convert("RGB"))
    assert classify(grey) == classify(Image.fromarray(grey.astype(np.uint16) * 257))


@pytest.mark.parametrize(
    ("image", "error", "message"),
    [
        (np.zeros((8, 8, 3), np.float32), pw.DTypeError, "uint8"),
        (np.zeros((3, 8, 8), np.uint8), pw.ShapeError, r"\(3, 8, 8\)"),
        (b"<html>", pw.FormatError, "as a picture"),
        ("no such picture.png", FileNotFoundError, "no such picture"),
        (3, TypeError, "got a int"),
    ],
)
def test_what_is_no_picture_is_named(classify, image, error, message):
    with pytest.raises(error, match=message):
        classify(image)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"resample": 0}, "resample=0"), ({"image_processor_type": "BitImageProcessor"}, "BitImage")],
)
def test_other_preprocessing_is_refused_by_name(tmp_path, changes, message):
    save(tmp_path, "vit")
    edit(tmp_path / "preprocessor_config.json", **changes)
    with pytest.raises(NotImplementedError, match=message):
        load("image-classification", tmp_path)


@pytest.mark.parametrize(("kind", "side"), [("dinov2", 24), ("dinov2", 32), ("vit", 32)])
def test_features_are_those_of_transformers(tmp_path, kind, side):
    """At a side of 24, DINOv2 has to stretch its positions."""
    model = save_model(tmp_path, transformers.AutoModel, kind, VIT)
    size = {"height": side, "width": side}
    processor = transformers.ViTImageProcessorPil(size=size)
    if kind == "dinov2":
        processor = transformers.BitImageProcessorPil(size={"shortest_edge": 35}, crop_size=size)
    processor.save_pretrained(tmp_path)
    pictures = [picture(50, 71), picture(64, 45, 1)]
    expected = model(**processor([*map(Image.fromarray, pictures)], return_tensors="pt"))
    extract = load("image-feature-extraction", tmp_path)
    hidden, pooled = (x.detach().numpy() for x in expected.values())
    np.testing.assert_allclose(extract(pictures), hidden[:, None], atol=1e-4)
    got = asyncio.run(extract.run_async(pictures[1], pool=True, return_tensors=True))
    np.testing.assert_allclose(got.numpy(), pooled[1:], atol=1e-4)
