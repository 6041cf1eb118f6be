"""Python's types and functions as JSON Schemas. Imported at first need, as pydantic is slow to."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import docstring_parser
import pydantic
import pydantic_core
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from anelm.errors import InvalidConstraintError, InvalidOutputError

T = TypeVar("T")


class _Writer(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False  # It repeats the name, and would cost tokens in a tool's prompt.

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        written = super().generate_inner(schema)
        # Else a model may go on inventing members, which the type would then throw away.
        if schema["type"] in ("model", "dataclass", "typed-dict"):
            target = self.resolve_ref_schema(written) if "$ref" in written else written
            if "properties" in target:
                target.setdefault("additionalProperties", False)
        return written


def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)


def _problems(error: pydantic.ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, each['loc'])) or 'the value'}: {each['msg']}"
        for each in error.errors()
    )


def schema_of(kind: object) -> dict[str, Any]:
    try:
        return _adapter(kind).json_schema(schema_generator=_Writer)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        raise InvalidConstraintError(
            f"{getattr(kind, '__name__', kind)} has no JSON Schema; use types that pydantic can "
            f"read from JSON ({error.message.splitlines()[0]})"
        ) from error


def parse(kind: type[T], text: str) -> T:
    try:
        value: T = _adapter(kind).validate_json(text)
    except pydantic.ValidationError as error:
        raise InvalidOutputError(
            f"the reply does not fit the type ({_problems(error)}); ask again, or widen the type"
        ) from error
    return value


def to_json(value: object) -> str:
    return pydantic_core.to_json(value, fallback=str).decode()


def describe_function(
    function: Callable[..., object],
) -> tuple[str, str, dict[str, Any], Callable[[dict[str, Any]], object]]:
    """Its name, description and parameters, and what validates arguments and calls it."""
    plain, bound = function, {}
    if isinstance(function, functools.partial):
        plain, bound = function.func, function.keywords
    name = getattr(plain, "__name__", "")
    if not inspect.isroutine(plain) or any(
        each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL, each.VAR_KEYWORD)
        for each in inspect.signature(function).parameters.values()
    ):
        raise TypeError(
            f"{name or function!r} is not a function whose parameters all have names; wrap it in "
            "one, or describe it with anelm.Tool"
        )

    schema = schema_of(function)
    properties = schema["properties"]
    for key in bound:  # What the app has fixed is not the model's to see or to change.
        properties.pop(key, None)
    docstring = docstring_parser.parse(inspect.getdoc(plain) or "")
    for parameter in docstring.params:
        if parameter.arg_name in properties and parameter.description:
            properties[parameter.arg_name].setdefault("description", parameter.description)
    paragraphs = filter(None, (docstring.short_description, docstring.long_description))
    description = ("\n\n" if docstring.blank_after_short_description else "\n").join(paragraphs)
    adapter = _adapter(function)

    def run(arguments: dict[str, Any]) -> object:
        if unknown := arguments.keys() - properties.keys():
            raise ValueError(f"there is no parameter {min(unknown)!r}")
        try:
            # As JSON, so that a strict type takes a date or a tuple in JSON's form.
            return adapter.validate_json(to_json(arguments))
        except pydantic.ValidationError as error:
            raise ValueError(_problems(error)) from error

    return name, description, schema, run
