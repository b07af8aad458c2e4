"""The reader of the wire format, on what Google's package writes."""

import onnx
import pytest
from hypothesis import given, settings, strategies as st

from pyweb_tensor.onnx._model import MESSAGES
from pyweb_tensor.onnx._protobuf import DecodeError, decode, message_classes

CLASSES = message_classes(MESSAGES)
FIELDS = {
    "dims": st.lists(st.integers(-(2**63), 2**63 - 1)),  # Not packed.
    "data_type": st.integers(-(2**31), 2**31 - 1),
    "float_data": st.lists(st.floats(width=32, allow_nan=False)),
    "double_data": st.lists(st.floats(allow_nan=False)),
    "int32_data": st.lists(st.integers(-(2**31), 2**31 - 1)),
    "uint64_data": st.lists(st.integers(0, 2**64 - 1)),
    "name": st.text(),
    "raw_data": st.binary(),
}
tensors = st.fixed_dictionaries({}, optional=FIELDS | {"doc_string": st.text()})


def read(kind, data):
    return decode(CLASSES[kind], memoryview(data))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(tensors, tensors)
def test_fields_are_read_and_merged_as_by_protobuf(first, second):
    parts = [onnx.AttributeProto(t=onnx.TensorProto(**fields)) for fields in (first, second)]
    data = b"".join(part.SerializeToString() for part in parts)
    ours, theirs = read("Attribute", data).t, onnx.AttributeProto.FromString(data).t
    for name in FIELDS:
        value = getattr(ours, name)
        assert (list(value) if value == () else value) == getattr(theirs, name)


def test_a_message_that_is_cut_off_is_refused():
    tensor = onnx.TensorProto(dims=[300], name="weight", float_data=[1, 2])
    data = onnx.AttributeProto(t=tensor).SerializeToString()
    for size in range(1, len(data)):
        with pytest.raises(DecodeError):
            read("Attribute", data[:size])


def test_the_result_does_not_follow_the_bytes():
    data = bytearray(onnx.TensorProto(raw_data=b"abcd").SerializeToString())
    tensor = read("Tensor", data)
    data[-1] = 0
    assert tensor.raw_data == b"abcd"
