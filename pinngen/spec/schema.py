"""The keys of a spec and the shape of their values. A new key is a new field of `Spec`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import ErrorDetails

from pinngen.errors import InputError, Place
from pinngen.spec.text import Text, suggestion, unsupported

MAX_DEPTH = 20
MAX_VALUES = 20_000

Document: TypeAlias = "Text | list[Document] | dict[Text, Document]"

_PLANNED_KEYS = ("shapes", "geometry", "learn", "complex", "data")
_PLANNED_VALUES = {
    "guess": "a learned parameter",
    "range": "a parameter with a range",
    "table": "a table of values",
}
_EXAMPLES = {
    "domain": "domain: {x: [0, 1]}",
    "unknowns": "unknowns: u(x, t)",
    "parameters": "parameters: {k: 0.5}",
    "definitions": "definitions: {f: sin(x)}",
    "equations": "equations: u_t = u_xx",
    "conditions": "conditions: u(0, t) = 0",
    "exact": "exact: {u: sin(x)}",
    "outputs": "outputs: {flux: -u_x}",
}


def _one_value(value: Any) -> Text:
    if isinstance(value, Text):
        value.encode()  # an escape such as "\\ud800" makes text that no file can hold
        return value
    if isinstance(value, list):
        raise ValueError("expected one value, not a list")
    raise ValueError("expected one value, not 'key: value'")


def _listed(value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    for item in items:
        if isinstance(item, list) and item and isinstance(item[0], Text):
            fix = f"write the minus sign with no space after it: - -{item[0]}"
            raise InputError(item[0].place, "YAML reads this as a list inside a list", fix)
    return [item for item in items if item != ""]


def _bounds(value: Any) -> Any:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError("expected two bounds, [low, high], with '.' for a decimal point")
    return value


Value = Annotated[Text, PlainValidator(_one_value), WithJsonSchema({"type": ["string", "number"]})]
Key = Annotated[Text, PlainValidator(_one_value), WithJsonSchema({"type": "string"})]
Values = Annotated[
    tuple[Value, ...], BeforeValidator(_listed, json_schema_input_type=Value | list[Value])
]
# Checked by the stage that reads it.
Section = Annotated[Any, PlainValidator(lambda value: value), WithJsonSchema({"type": "object"})]
Bounds = Annotated[tuple[Value, Value], BeforeValidator(_bounds)]


class Spec(BaseModel):
    """A problem as its author wrote it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    place: SkipJsonSchema[Annotated[Place, PlainValidator(lambda place: place)]]
    name: Key = Field(default_factory=lambda: Text("", Place("")))
    description: Key | None = None
    domain: dict[Key, Bounds]
    time: Key | None = None
    coordinates: Key | None = None
    periodic: Values = ()
    unknowns: Values
    parameters: dict[Key, Value] = {}
    definitions: dict[Key, Value] = {}
    equations: Values
    conditions: Values = ()
    exact: dict[Key, Value] = {}
    outputs: dict[Key, Value] = {}
    network: Section = None
    training: Section = None
    compare: Section = None
    operator: Section = None


def validate(document: Document, name: str, place: Place) -> Spec:
    """`name` is used where the document gives none."""
    if not isinstance(document, dict) or not document:
        cause = "a spec is a YAML mapping with the keys 'domain', 'unknowns' and 'equations'"
        raise InputError(place, cause, "see an example with: pinngen init")
    for key in document:
        _check_key(key)
    given: dict[str, Any] = {str(key): value for key, value in document.items() if value}
    given.setdefault("name", Text(name, place))
    try:
        spec = Spec.model_validate({**given, "place": place})
    except ValidationError as error:
        raise _explained(error.errors()[0], document, place) from None
    if not re.fullmatch(r"[^./\\\0-\x1f][^/\\\0-\x1f]{0,199}", spec.name):
        cause = f"the name {spec.name[:200]!r} cannot be the name of a folder"
        raise InputError(spec.name.place, cause, "give a short one, such as 'name: heat_1d'")
    for required in ("domain", "unknowns", "equations"):
        if not getattr(spec, required):
            raise _missing(required, _key_place(document, required) or place)
    return spec


def _check_key(key: Text) -> None:
    keys = [name for name in Spec.model_fields if name != "place"]
    if key in _PLANNED_KEYS:
        raise unsupported(key.place, f"'{key}'")
    if key not in keys:
        fix = suggestion(key, [*keys, *_PLANNED_KEYS])
        usual = f"check its indentation; the keys are {', '.join(keys)}"
        raise InputError(key.place, f"'{key}' is not a key of a spec", fix or usual)


def _missing(key: str, place: Place) -> InputError:
    return InputError(place, f"the spec gives no '{key}'", f"add, say, '{_EXAMPLES[key]}'")


def _key_place(mapping: dict[Text, Document], name: object) -> Place | None:
    return next((key.place for key in mapping if key == name), None)


def _texts(value: Document) -> Iterator[Text]:
    if isinstance(value, Text):
        yield value
    else:
        for item in value:
            yield from _texts(item)


def _explained(error: ErrorDetails, document: dict[Text, Document], place: Place) -> InputError:
    section = str(error["loc"][0])
    if error["type"] == "missing":
        return _missing(section, _key_place(document, section) or place)
    value: Any = document
    for step in error["loc"]:
        if isinstance(value, dict) and step in value:
            place, value = _key_place(value, step) or place, value[step]
        elif isinstance(step, int):
            place = next((text.place for text in _texts(error["input"])), place)
    if isinstance(value, dict) and section in ("parameters", "definitions"):
        for key in sorted(value.keys() & _PLANNED_VALUES):
            return unsupported(place, f"{_PLANNED_VALUES[key]} ('{error['loc'][-1]}')")
    cause = error["msg"].removeprefix("Value error, ")
    if error["type"] == "dict_type":
        cause = "expected 'name: value' entries, with a space after ':' and no '-' before them"
    path = ": ".join(step for step in error["loc"] if isinstance(step, str))
    fix = f"write it like '{_EXAMPLES[section]}'" if section in _EXAMPLES else "put it in quotes"
    return InputError(place, f"{path}: {cause}", fix)
