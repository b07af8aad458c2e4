"""Event files, read back with Google's protobuf and with Pillow."""

import struct
from io import BytesIO

import numpy as np
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from PIL import Image
from support.pytorch import ours

from pyweb_tensor.torch.utils.tensorboard import SummaryWriter, _checked


def fields(data, *path):
    found = {x.field_number: x.data for x in UnknownFieldSet(Empty.FromString(data))}
    return fields(found[path[0]], *path[1:]) if path else found


def events(folder):
    (path,) = folder.glob("events.out.tfevents.*")
    file = BytesIO(path.read_bytes())
    while header := file.read(12):
        yield file.read(struct.unpack("<Q", header[:8])[0] + 4)[:-4]


def test_the_checksum_is_a_masked_crc32c():
    masked = int.from_bytes(_checked(b"123456789")[-4:], "little") - 0xA282EAD8 & 0xFFFFFFFF
    assert (masked << 15 | masked >> 17) & 0xFFFFFFFF == 0xE3069283  # The standard's check value.


def test_entries_can_be_read_before_the_writer_closes(tmp_path):
    writer, picture = SummaryWriter(tmp_path), ours.arange(18).view(3, 2, 3).byte()
    writer.add_scalar("loss/é", ours.tensor([1.5], requires_grad=True), 300)
    writer.add_image("seen", picture)
    writer.add_histogram("spread", ours.tensor([0.0, 1.0, 1.0, 4.0]), bins=2)
    writer.add_text("note", "*hello*")
    writer.add_scalars("both", {"../a": 2})
    version, scalar, image, histogram, text = events(tmp_path)

    assert fields(version)[3] == b"brain.Event:2"
    assert fields(scalar)[2] == 300
    assert fields(scalar, 5, 1) == {1: "loss/é".encode(), 2: np.float32(1.5).view(np.uint32)}
    shown = Image.open(BytesIO(fields(image, 5, 1, 4)[4]))
    assert np.array(shown).tolist() == picture.permute(1, 2, 0).tolist()
    limits, counts = (np.frombuffer(fields(histogram, 5, 1, 5)[at]).tolist() for at in (6, 7))
    assert (limits, counts) == ([0, 2, 4], [0, 3, 1])
    assert fields(text, 5, 1, 8)[8] == b"*hello*"
    assert len([*events(tmp_path / "both_.._a")]) == 2


def test_a_batch_is_no_image(tmp_path):
    with pytest.raises(ValueError, match="make_grid"):
        SummaryWriter(tmp_path).add_image("batch", ours.zeros(2, 3, 4, 4))
