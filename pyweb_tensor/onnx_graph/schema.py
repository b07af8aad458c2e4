"""The parts of ONNX's file format that are read, as protobuf classes made at run time."""

from functools import cache
from typing import Any

# Each field is `name:number:type`, with a `*` if it is repeated. The parser skips all others.
# It refuses a string that is not UTF-8, so prose, which need not be, is bytes.
MESSAGES = {
    "Model": """
        ir_version:1:int64 producer_name:2:bytes domain:4:string model_version:5:int64
        doc_string:6:bytes graph:7:Graph opset_import:8:Opset* metadata_props:14:Note*
        functions:25:Function*
    """,
    "Opset": "domain:1:string version:2:int64",
    "Entry": "key:1:string value:2:string",
    "Note": "key:1:string value:2:bytes",
    "Graph": """
        node:1:Node* name:2:string initializer:5:Tensor* doc_string:10:bytes input:11:Value*
        output:12:Value* sparse_initializer:15:bytes*
    """,
    "Function": """
        name:1:string input:4:string* output:5:string* node:7:Node* opset_import:9:Opset*
        domain:10:string attribute_proto:11:Attribute* overload:13:string
    """,
    "Node": """
        input:1:string* output:2:string* name:3:string op_type:4:string attribute:5:Attribute*
        domain:7:string overload:8:string
    """,
    "Attribute": """
        name:1:string f:2:float i:3:int64 s:4:bytes t:5:Tensor g:6:Graph floats:7:float*
        ints:8:int64* strings:9:bytes* type:20:int32 ref_attr_name:21:string
    """,
    "Tensor": """
        dims:1:int64* data_type:2:int32 float_data:4:float* int32_data:5:int32* int64_data:7:int64*
        name:8:string raw_data:9:bytes double_data:10:double* uint64_data:11:uint64*
        external_data:13:Entry* data_location:14:int32
    """,
    "Value": "name:1:string type:2:Type",
    "Type": """
        tensor_type:1:TensorType sequence_type:4:Holder map_type:5:bytes opaque_type:7:bytes
        sparse_tensor_type:8:bytes optional_type:9:Holder
    """,
    "Holder": "elem_type:1:Type",
    "TensorType": "elem_type:1:int32 shape:2:Shape",
    "Shape": "dim:1:Dimension*",
    "Dimension": "dim_value:1:int64 dim_param:2:string",
}
UNIONS = ("Type", "Dimension")  # These have one of their fields.


@cache
def model_class() -> Any:
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "reading ONNX needs protobuf: pip install 'pyweb-tensor[onnx]', or in a browser "
            "`await micropip.install('protobuf')`",
            name=error.name,
        ) from None

    file = descriptor_pb2.FileDescriptorProto(name="onnx.proto", syntax="proto3")
    kinds = descriptor_pb2.FieldDescriptorProto
    for message_name, fields in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        if message_name in UNIONS:
            message.oneof_decl.add(name="value")
        for description in fields.split():
            name, number, kind = description.rstrip("*").split(":")
            label = kinds.LABEL_REPEATED if description.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if message_name in UNIONS:
                field.oneof_index = 0
            if kind in MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
