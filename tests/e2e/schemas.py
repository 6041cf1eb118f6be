"""Twenty schemas of the kinds that apps send, each with a request that it might answer."""

import datetime
import enum
import uuid
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class Person(BaseModel):
    name: str
    age: int = Field(ge=0, le=120)


class Address(BaseModel):
    street: str
    postcode: str = Field(pattern=r"^[0-9]{5}$")


class Customer(BaseModel):
    person: Person
    address: Address
    nickname: str | None = None


class Tree(BaseModel):
    label: str = Field(max_length=20)
    children: list["Tree"] = Field(default=[], max_length=2)


class Mood(enum.Enum):
    GLAD = "glad"
    SAD = "sad"
    CALM = "très calme"


class Review(BaseModel):
    mood: Mood
    stars: Literal[1, 2, 3, 4, 5]
    confidence: float = Field(gt=0, le=1)


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    barks: bool


class Owner(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]


class Event(BaseModel):
    id: uuid.UUID
    day: datetime.date
    starts: datetime.datetime


class Place(BaseModel):
    model_config = ConfigDict(extra="forbid")
    city: str = Field(alias="都市")
    size: int = Field(alias="größe", multiple_of=10, ge=0, le=1000)


class Route(BaseModel):
    start: tuple[float, float]
    stops: list[str] = Field(min_length=1, max_length=3)


class Stock(BaseModel):
    counts: dict[str, int]


def zod(**properties):
    """A z.object() of required members, in the shape that z.toJSONSchema() gives."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


TEXT = {"type": "string"}
ZOD_INT = {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991}

SCHEMAS = {
    "Invent a person, with a name and an age.": Person.model_json_schema(),
    "Invent a customer, with an address.": Customer.model_json_schema(),
    "Give a small tree of animals.": Tree.model_json_schema(),
    "Judge this review: 'I loved it.'": Review.model_json_schema(),
    "Describe my pet.": Owner.model_json_schema(),
    "Invent a meeting, with an id and a time.": Event.model_json_schema(),
    "Name a city in Japan, and its size.": Place.model_json_schema(),
    "Plan a walk, from a point and through some stops.": Route.model_json_schema(),
    "Count the fruit: two apples and a pear.": Stock.model_json_schema(),
    "Name a book, and the year that it came out.": zod(title=TEXT, year=ZOD_INT),
    "Give a product's code, and its price.": zod(
        code={"type": "string", "pattern": "^[A-Z]{3}-\\d{4}$"},
        price={"type": "number", "exclusiveMinimum": 0, "maximum": 999.99},
    ),
    "Give a colour, and its other name if it has one.": zod(
        colour={"type": "string", "enum": ["red", "green", "青"]},
        other={"anyOf": [TEXT, {"type": "null"}]},
    ),
    "Score Ann and Bo.": zod(
        scores={"type": "object", "propertyNames": TEXT, "additionalProperties": {"type": "number"}}
    ),
    "Give a chain of two steps for making tea.": zod(
        step=TEXT, next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}
    ),
    "Say whether water is wet, and why in a few words.": zod(
        **{"réponse": {"type": "boolean"}, "почему": {**TEXT, "minLength": 3, "maxLength": 60}}
    ),
    "List three fruits.": {"type": "array", "items": TEXT, "minItems": 3, "maxItems": 3},
    "Give a winter temperature.": {"type": "integer", "minimum": -40, "maximum": -1},
    "Give a 2 by 2 matrix.": {
        "type": "array",
        "items": {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2},
        "minItems": 2,
        "maxItems": 2,
    },
    "Give a server's address and port.": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"port": {"type": "integer", "minimum": 1, "maximum": 65535}},
        "allOf": [
            {"type": "object", "properties": {"host": {**TEXT, "format": "ipv4"}}},
            {"properties": {"port": {"$ref": "#/definitions/port"}}, "required": ["host", "port"]},
        ],
    },
    "Give a setting, and its value.": zod(
        version={"type": "number", "const": 2},
        key=TEXT,
        value={"type": ["string", "number", "boolean"]},
    ),
}
