"""The messages of anelm.v1, made from their descriptors.

Unlike generated modules, descriptors work with any release of protobuf. They go in a pool of their
own, so that they cannot clash with a program's.
"""

import functools
from importlib import resources
from typing import Any, NamedTuple, TypeAlias

from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    duration_pb2,
    message_factory,
    timestamp_pb2,
)

from anelm.errors import InvalidRequestError

Proto: TypeAlias = Any


class Method(NamedTuple):
    path: str
    request: type[Proto]
    response: type[Proto]


@functools.cache
def _descriptors() -> dict[str, Any]:
    pool = descriptor_pool.DescriptorPool()
    for module in (duration_pb2, timestamp_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    data = resources.files("anelm").joinpath("api.binpb").read_bytes()
    methods: dict[str, Any] = {}
    for file in descriptor_pb2.FileDescriptorSet.FromString(data).file:
        for service in pool.AddSerializedFile(file.SerializeToString()).services_by_name.values():
            methods |= {each.name: each for each in service.methods}
    return methods


@functools.cache
def method(name: str) -> Method:
    """A call of any of the services, such as "Generate"."""
    found = _descriptors()[name]
    return Method(
        f"/{found.containing_service.full_name}/{name}",
        message_factory.GetMessageClass(found.input_type),
        message_factory.GetMessageClass(found.output_type),
    )


def method_name(request: Proto) -> str:
    return str(request.DESCRIPTOR.name).removesuffix("Request")


def request(call: str, /, **fields: object) -> Proto:
    """The request of a call. A dict stands for a message, and None for a field that is not set."""
    message = method(call).request()
    _fill(message, fields)
    return message


def _fill(message: Proto, fields: dict[str, object]) -> None:
    """Goes field by field, since protobuf's errors do not say which one is wrong."""
    for name, value in fields.items():
        if value is None:
            continue
        inner = getattr(message, name)
        if isinstance(value, dict) and hasattr(inner, "SetInParent"):
            inner.SetInParent()
            _fill(inner, value)
            continue
        try:
            message.MergeFrom(type(message)(**{name: value}))
        except UnicodeError as error:
            raise InvalidRequestError(
                f"`{name}` holds text that cannot be UTF-8 ({error}); decode its source with "
                'errors="replace"'
            ) from None
        except (ValueError, OverflowError) as error:
            raise InvalidRequestError(f"`{name}` cannot be sent: {error}") from None
        except TypeError as error:
            raise TypeError(f"`{name}` cannot be this {type(value).__name__}: {error}") from None
