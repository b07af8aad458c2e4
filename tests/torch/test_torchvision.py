import gzip
import hashlib
import io
import pickle
import sys
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from support.pytorch import assert_alike, ours, real, run_installed

import pyweb_tensor as pw
from pyweb_tensor.torch.utils.data import DataLoader, Subset, default_collate
from pyweb_tensor.torchvision import datasets, io as image_io, models, ops, transforms as T, utils
from pyweb_tensor.torchvision.transforms import functional as F, v2

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (21, 30, 3), "u1")
PICTURE = Image.fromarray(PIXELS)
DIGITS, LABELS = RNG.integers(0, 256, (70, 28, 28), "u1"), RNG.integers(0, 10, 70, "u1")
ROWS = RNG.integers(0, 256, (6, 3072), "u1")
BICUBIC = T.InterpolationMode.BICUBIC

# Transforms.


def forms():
    """The picture in PIL, on the host and on the device."""
    return PICTURE, F.pil_to_tensor(PICTURE), F.pil_to_tensor(PICTURE) + 0


def as_array(image):
    return np.asarray(F.to_pil_image(image) if ours.is_tensor(image) else image).astype(int)


@pytest.mark.parametrize(
    ("transform", "expected", "tolerance"),
    [
        (F.hflip, ImageOps.mirror(PICTURE), 0),
        (F.vflip, ImageOps.flip(PICTURE), 0),
        (F.invert, ImageOps.invert(PICTURE), 0),
        (lambda x: F.crop(x, -2, 25, 9, 8), PICTURE.crop((25, -2, 33, 7)), 0),
        (T.CenterCrop((10, 33)), PICTURE.crop((-1, 6, 32, 16)), 0),
        (T.Pad((1, 2), (9, 8, 7)), ImageOps.expand(PICTURE, (1, 2), (9, 8, 7)), 0),
        (T.Pad(2, padding_mode="reflect"), np.pad(PIXELS, [(2, 2), (2, 2), (0, 0)], "reflect"), 0),
        (T.Resize(10), PICTURE.resize((14, 10), Image.BILINEAR), 1),
        (T.Resize(15, max_size=17), PICTURE.resize((17, 12), Image.BILINEAR), 1),
        (v2.Resize((40, 9), BICUBIC), PICTURE.resize((9, 40), Image.BICUBIC), 2),
        (lambda x: F.rotate(F.crop(x, 0, 0, 20, 30), 90, expand=True), np.rot90(PIXELS[:20]), 0),
        (lambda x: F.affine(x, 180, (2, 1), 1, 0), PICTURE.rotate(180, translate=(2, 1)), 0),
        (T.Grayscale(), PICTURE.convert("L"), 1),
        (lambda x: F.adjust_brightness(x, 1.3), ImageEnhance.Brightness(PICTURE).enhance(1.3), 1),
        (lambda x: F.adjust_contrast(x, 0.6), ImageEnhance.Contrast(PICTURE).enhance(0.6), 1),
        (lambda x: F.adjust_saturation(x, 1.5), ImageEnhance.Color(PICTURE).enhance(1.5), 2),
        (lambda x: F.adjust_hue(x, 1 / 3), PIXELS[..., [2, 0, 1]], 12),
    ],
)
def test_transforms_agree_with_pillow(transform, expected, tolerance):
    before = pw.stats().host_fallbacks
    for image in forms():
        found = as_array(transform(image))
        assert found.shape == np.shape(expected)
        assert abs(found - np.asarray(expected)).max() <= tolerance
    assert pw.stats().host_fallbacks == before


def test_conversions_and_normalize():
    floats = real.tensor(PIXELS).permute(2, 0, 1) / 255
    mean, std = real.tensor([[0.1, 0.2, 0.3], [0.5, 0.6, 0.7]])
    normalize = T.Normalize(mean.tolist(), std.tolist())
    expected = (floats - mean[:, None, None]) / std[:, None, None]
    second = v2.Compose([v2.ToImage(), v2.ToDtype(ours.float32, scale=True)])
    for image in (F.to_tensor(PICTURE), F.to_tensor(PIXELS) * 1, second(PICTURE)):
        assert_alike(image, floats)
        assert_alike(normalize(image), expected)
        assert (as_array(F.convert_image_dtype(image, ours.uint8)) == PIXELS).all()
    tracked = F.to_tensor(PICTURE).requires_grad_()
    F.hflip(normalize(tracked)).sum().backward()
    assert_alike(tracked.grad[:, 0, 0], 1 / std)
    with pytest.raises(RuntimeError, match=r"3 means .* \(1, 21, 30\)"):
        normalize(F.to_tensor(PIXELS[..., 0]))
    with pytest.raises(TypeError, match="put ToTensor before"):
        normalize(PICTURE)


def test_blur_is_a_gaussian_filter():
    from scipy.ndimage import gaussian_filter

    expected = gaussian_filter(PIXELS / 255, 1.5, mode="mirror", radius=(2, 1), axes=(0, 1))
    found = F.gaussian_blur(F.to_tensor(PIXELS), (3, 5), 1.5)
    np.testing.assert_allclose(found.permute(1, 2, 0).numpy(), expected, atol=1e-5)


@pytest.fixture(params=["float32", "float64"])
def default_dtype(request):
    for torch in (ours, real):
        torch.set_default_dtype(getattr(torch, request.param))
    yield
    for torch in (ours, real):
        torch.set_default_dtype(torch.float32)


def test_random_transforms_draw_from_pytorchs_stream(default_dtype):
    augment = T.Compose([T.RandomCrop(12), T.RandomHorizontalFlip(), T.RandomRotation(30)])
    ours.manual_seed(4), real.manual_seed(4)
    for _ in range(5):
        top, left = real.randint(10, ()).item(), real.randint(19, ()).item()
        expected = PICTURE.crop((left, top, left + 12, top + 12))
        expected = ImageOps.mirror(expected) if real.rand(1) < 0.5 else expected
        assert augment(PICTURE) == expected.rotate(real.empty(1).uniform_(-30, 30).item())


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomResizedCrop(8),
        v2.RandomCrop(25, 1, pad_if_needed=True),
        v2.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 5),
        v2.ColorJitter(0.4, 0.4, 0.4, 0.2),
        v2.RandomErasing(1, value=3),
    ],
)
def test_one_draw_serves_every_image_of_a_sample(transform):
    sample = v2.ToImage()({"image": PICTURE, "mask": PICTURE, "label": ours.tensor(3), "name": "a"})
    found = transform(sample)
    assert found["image"].tolist() == found["mask"].tolist() != sample["image"].tolist()
    assert (found["label"].item(), found["name"]) == (3, "a")


def test_grids_and_files(tmp_path):
    for images in (ours.tensor(np.arange(3.0)), ours.arange(3.0) * 1):
        grid = utils.make_grid(images.reshape(3, 1, 1, 1) + 1, 2, 1, True, pad_value=9)
        rows = [[9] * 5, [9, 0, 9, 0.5, 9], [9] * 5, [9, 1, 9, 9, 9], [9] * 5]
        assert grid.tolist() == [rows] * 3
    utils.save_image(F.to_tensor(PICTURE), tmp_path / "a.png")
    assert (np.asarray(Image.open(tmp_path / "a.png")) == PIXELS).all()
    assert (as_array(image_io.read_image(tmp_path / "a.png")) == PIXELS).all()
    assert image_io.decode_image(tmp_path / "a.png", "GRAY").shape == (1, 21, 30)


# Datasets.


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def served(tmp_path):
    """A folder, and its URL."""
    (folder := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def write_digits(folder):
    """The four files, and their checksums."""
    resources = []
    for (name, _), array in zip(
        datasets.MNIST.resources, [DIGITS, LABELS, DIGITS[:9], LABELS[:9]], strict=True
    ):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / name).write_bytes(data := gzip.compress(header + array.tobytes()))
        resources.append((name, hashlib.md5(data).hexdigest()))
    return resources


@pytest.fixture
def digits(tmp_path):
    write_digits(tmp_path)
    return partial(datasets.MNIST, tmp_path)


def test_mnist_is_downloaded_once_from_the_first_sound_mirror(served, tmp_path, monkeypatch):
    (folder, url), root, kind = served, tmp_path / "data", datasets.FashionMNIST
    monkeypatch.setattr(kind, "resources", write_digits(folder))
    (folder / "cut").mkdir()
    for name, _ in kind.resources:
        (folder / "cut" / name).write_bytes((folder / name).read_bytes()[:-5])
    monkeypatch.setattr(kind, "mirrors", [f"{url}none/", f"{url}cut/"])
    with pytest.raises(RuntimeError, match="download=True"):
        kind(root)
    with pytest.raises(RuntimeError, match=r"none/train.* 404\n.*cut/train.* is damaged"):
        kind(root, download=True)
    kind.mirrors.append(url)
    assert kind(root, download=True).data.tolist() == DIGITS.tolist()
    kind.mirrors.clear()
    for place in (root, url):
        image, label = kind(place, train=False, download=True)[8]
        assert (image, label, type(label)) == (Image.fromarray(DIGITS[8]), LABELS[8], int)
    path = root / "FashionMNIST/raw/t10k-images-idx3-ubyte"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(pw.FormatError, match="t10k-images-idx3-ubyte has 7071 bytes"):
        kind(root, train=False)


@pytest.mark.parametrize(
    "steps",
    [
        [T.ToTensor(), T.Normalize((0.1,), (0.3,))],
        [v2.ToImage(), v2.ToDtype(ours.float32, True), v2.Normalize([0.1], [0.3])],
        [T.RandomCrop(28, 2), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0.5, 0.5)],
        [T.ToTensor(), T.RandomHorizontalFlip(), T.RandomErasing(), T.Normalize(0.5, 0.5)],
        [T.ToTensor(), T.Lambda(lambda x: x.view(-1))],
        [np.array, T.ToTensor()],
    ],
)
def test_a_batch_is_its_samples_in_one_upload(digits, steps):
    dataset = Subset(
        digits(transform=T.Compose(steps), target_transform=lambda y: y + 1), range(66)
    )
    ours.manual_seed(0)
    ours.empty((), dtype=ours.int64).random_()  # A pass draws a seed for its workers.
    expected = default_collate([dataset[at] for at in range(64)])
    ours.manual_seed(0)
    before = pw.stats()
    images, labels = next(iter(DataLoader(dataset, 64)))
    assert images.tolist() == expected[0].tolist()
    assert labels.tolist() == (LABELS[:64] + 1).tolist()
    assert (pw.stats().dispatches, pw.stats().readbacks) == (before.dispatches, before.readbacks)


def test_the_usual_batch_takes_few_calls(digits):
    transform = T.Compose([T.ToTensor(), T.Normalize((0.1307,), (0.3081,))])
    loader, calls = DataLoader(digits(transform=transform), 64), []
    next(iter(loader))
    batches = iter(loader)
    sys.setprofile(lambda frame, event, _: calls.append(event))
    try:
        next(batches)
    finally:
        sys.setprofile(None)
    assert calls.count("call") < 400


def test_samples_follow_changes_to_the_data_and_subclasses(digits, tmp_path):
    dataset = digits(transform=T.ToTensor())
    dataset[0]
    chosen = dataset.targets < 5
    dataset.data, dataset.targets = dataset.data[chosen], dataset.targets[chosen]
    dataset[0]
    dataset.targets[0] = 77
    images, labels = next(iter(DataLoader(dataset, 99)))
    assert labels.tolist() == [77, *LABELS[LABELS < 5][1:]]
    np.testing.assert_allclose(images[:, 0].numpy(), DIGITS[LABELS < 5] / 255, 1e-6)

    class Numbered(datasets.MNIST):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    assert next(iter(DataLoader(Numbered(tmp_path, True, T.ToTensor()), 2)))[2].tolist() == [0, 1]


def cifar_archive(protocol=2, **replaced):
    batch = {b"data": ROWS, b"labels": [0, 1, 1, 0, 1, 0]}
    files = dict.fromkeys([*(f"data_batch_{at}" for at in range(1, 6)), "test_batch"], batch)
    files |= {"batches.meta": {b"label_names": [b"cat", b"dog"]}, "../../escaped": 0} | replaced
    with tarfile.open(fileobj=(result := io.BytesIO()), mode="w:gz") as archive:
        for name, value in files.items():
            data = value if isinstance(value, bytes) else pickle.dumps(value, protocol)
            member = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return result.getvalue()


# As Python 2 wrote the real files: strings of bytes, and NumPy's old module name.
OLD_BATCH = (
    b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    b"(K\x01K\x06M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
    b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T\x00\x48\x00\x00"
    + ROWS.tobytes()
    + b"tbU\x06labels](K\x00K\x01K\x01K\x00K\x01K\x00eu."
)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar_from_a_download_a_url_and_an_archive(served, tmp_path, monkeypatch, protocol):
    (folder, url), kind = served, datasets.CIFAR10
    assert (pickle.loads(OLD_BATCH, encoding="latin1")["data"] == ROWS).all()
    (folder / kind.filename).write_bytes(data := cifar_archive(protocol, test_batch=OLD_BATCH))
    monkeypatch.setattr(kind, "url", url + kind.filename)
    monkeypatch.setattr(kind, "mirrors", [])
    monkeypatch.setattr(kind, "tgz_md5", hashlib.md5(data).hexdigest())
    for root in (tmp_path / "data", url, folder):
        assert len(kind(root, download=True)) == 30
        dataset = kind(root, False, T.ToTensor())
        images, labels = next(iter(DataLoader(dataset, 6)))
        np.testing.assert_allclose(images.flatten(1).numpy(), ROWS / 255, 1e-6)
        assert [dataset.classes[at] for at in labels.tolist()[:2]] == ["cat", "dog"]
    assert not list(tmp_path.rglob("escaped"))


def test_a_bad_cifar_file_is_named_and_runs_nothing(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    for data, message in [
        (cifar_archive()[:-4], "tar.gz is cut off"),
        (cifar_archive(test_batch=OLD_BATCH[:999]), "test_batch in .* is cut off"),
        (cifar_archive(test_batch=Writes()), r"io\.open, which is not plain data"),
        (cifar_archive(test_batch={"data": ROWS, "labels": [0]}), "labels do not fit"),
        (cifar_archive(test_batch={"data": ROWS.astype(object), "labels": []}), "not bytes"),
    ]:
        (tmp_path / datasets.CIFAR10.filename).write_bytes(data)
        with pytest.raises(pw.FormatError, match=message):
            datasets.CIFAR10(tmp_path, train=False)
    assert not (tmp_path / "written").exists()


def test_image_folders(served):
    folder, url = served
    with zipfile.ZipFile(folder / "pets.zip", "w") as archive:
        for name in ("dog/2.png", "dog/more/1.PNG", "cat/3.png"):
            (path := folder / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
            PICTURE.save(path)
            archive.write(path, f"pets/{name}")
    (folder / "pets/cat/notes.txt").touch()
    for root in (f"{url}pets.zip", folder / "pets"):
        dataset = datasets.ImageFolder(root)
        assert (dataset.classes, dataset.targets) == (["cat", "dog"], [0, 1, 1])
        assert (np.asarray(dataset[2][0]) == PIXELS).all()
    path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(OSError, match=r"3\.png is cut off"):
        dataset[0]


def test_a_tutorials_imports_need_no_pillow(digits, tmp_path):
    program = f"""
        import sys, torch, torchvision
        from torch.utils.data.distributed import DistributedSampler
        from torch.optim.adam import Adam
        from torchvision import datasets, transforms
        from torchvision.ops.misc import FrozenBatchNorm2d
        from torchvision.transforms.v2 import functional
        data = datasets.MNIST({str(tmp_path)!r}, transform=transforms.ToTensor())
        batch = next(iter(torch.utils.data.DataLoader(data, 5, shuffle=True)))
        print(data[0][0].shape, batch[0].shape, "PIL" in sys.modules)
    """
    assert run_installed(program) == "torch.Size([1, 28, 28]) torch.Size([5, 1, 28, 28]) False\n"


# Models and ops.


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("resnet18", 11689512),
        ("resnet34", 21797672),
        ("resnet50", 25557032),
        ("resnext50_32x4d", 25028904),
        ("wide_resnet50_2", 68883240),
    ],
)
def test_resnets_have_their_published_sizes(name, count):
    with ours.device("meta"):
        model = getattr(models, name)()
        assert model(ours.zeros(2, 3, 64, 64)).shape == (2, 1000)
    assert sum(x.numel() for x in model.parameters()) == count


@pytest.mark.cpu_only
def test_resnet_weights_load_and_compute_as_in_transformers(tmp_path, monkeypatch):
    from transformers import ResNetConfig, ResNetForImageClassification

    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "num_labels": 1000}
    theirs = ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes)).eval()
    with ours.device("meta"):
        names = list(models.resnet18().state_dict())
    # Both have the same tensors in the same order, but for where a block has its shortcut.
    saved = theirs.state_dict()
    state = {}
    for is_shortcut in (False, True):
        keys = [key for key in names if ("downsample" in key) == is_shortcut]
        values = [x.numpy() for key, x in saved.items() if ("shortcut" in key) == is_shortcut]
        state.update(zip(keys, values, strict=True))
    (folder := tmp_path / models.ResNet18_Weights.DEFAULT.value).mkdir(parents=True)
    pw.save(state, folder / "model.safetensors")
    monkeypatch.chdir(tmp_path)
    image = models.ResNet18_Weights.DEFAULT.transforms()(PICTURE)[None, :, :32, :32]
    found = models.resnet18(weights="DEFAULT").eval()(image)
    assert_alike(found, theirs(real.tensor(image.numpy())).logits, 1e-3, 1e-3)
    with pytest.raises(ValueError, match="IMAGENET1K_V1"):
        models.resnet18(weights="IMAGENET1K_V2")


@pytest.mark.parametrize("name", ["vgg11", "vgg13_bn", "vgg16", "vgg19"])
def test_vgg_takes_the_weights_of_timms_layout(name, monkeypatch):
    sizes = {"vgg11": 132863336, "vgg13_bn": 133053736, "vgg16": 138357544, "vgg19": 143667240}
    with ours.device("meta"):
        model = getattr(models, name)()
        assert model(ours.zeros(2, 3, 32, 32)).shape == (2, 1000)
        saved = {key: x for key, x in model.state_dict().items() if key.startswith("features")}
        for layer, shape in {
            "pre_logits.fc1": (4096, 512, 7, 7),
            "pre_logits.fc2": (4096, 4096, 1, 1),
            "head.fc": (1000, 4096),
        }.items():
            saved |= {f"{layer}.weight": ours.empty(shape), f"{layer}.bias": ours.empty(shape[0])}
    assert sum(x.numel() for x in model.parameters()) == sizes[name]
    monkeypatch.setattr(pw, "load", lambda source: saved)
    state = getattr(models, f"{name.upper()}_Weights").DEFAULT.get_state_dict()
    assert not any(model.load_state_dict(state))


def test_roi_pool_is_adaptive_pooling_inside_the_map_and_zero_outside():
    x = RNG.normal(size=(2, 3, 8, 9)).astype("f4")
    found = ops.roi_pool(ours.tensor(x), ours.tensor([[1, 1, 2.9, 12, 10]]), (2, 4), 0.5)
    pool = real.nn.functional.adaptive_max_pool2d
    assert_alike(found, pool(real.tensor(x)[1:, :, 1:6, 1:7], (2, 4)))
    across = ops.roi_pool(ours.tensor(x), [ours.tensor([[7.0, 0, 10, 0]])], (1, 2))
    assert across[0, :, 0].tolist() == [[row.max(), 0] for row in x[0, :, 0, 7:]]


def test_image_reading_has_its_module_path():
    assert image_io.image.ImageReadMode is image_io.ImageReadMode


def test_frozen_batch_norm_and_boxes():
    theirs, frozen = real.nn.BatchNorm2d(3), ops.FrozenBatchNorm2d(3)
    x = PIXELS.T[None].astype("f4")
    theirs(real.tensor(x))
    frozen.load_state_dict({k: ours.tensor(v.numpy()) for k, v in theirs.state_dict().items()})
    assert_alike(frozen(ours.tensor(x)), theirs.eval()(real.tensor(x)).detach())
    boxes = ours.tensor([[0.0, 0, 4, 4], [0, 1, 4, 5], [0, 2, 4, 6]])
    scores = ours.tensor([0.7, 0.8, 0.9])
    assert ops.box_iou(boxes, boxes)[0].tolist() == pytest.approx([1, 0.6, 1 / 3])
    assert ops.nms(boxes, scores, 0.5).tolist() == [2, 0]
    assert ops.batched_nms(boxes, scores, ours.tensor([0, 0, 1]), 0.5).tolist() == [2, 1]
    masks = ours.zeros(2, 4, 5)
    masks[0, 1:3, 2:] = 1
    assert ops.masks_to_boxes(masks).tolist() == [[2, 1, 4, 2], [0, 0, 0, 0]]
