"""The part of JSON Schema that csa enforces for providers that do not. A schema that needs more is refused."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import Any

from csa.errors import CapabilityUnsupportedError
from csa.providers.patterns import compiled, is_pattern, repeats_a_group
from csa.system.process import python_main
from csa.system.text import clip

# References can make a small schema take exponential time.
MAX_STEPS = 500_000
MAX_SECONDS = 5
TOO_LARGE = "it is too large or too deep to check"
TYPES: dict[str, Callable[[Any], bool]] = {
    "null": lambda value: value is None,
    "boolean": lambda value: type(value) is bool,
    "string": lambda value: type(value) is str,
    "array": lambda value: type(value) is list,
    "object": lambda value: type(value) is dict,
    "number": lambda value: type(value) in (int, float),
    "integer": lambda value: type(value) is int or (type(value) is float and value.is_integer()),
}
# keyword -> the type of value that it applies to, the type of its argument, and the test
LIMITS: dict[str, tuple[str, str, Callable[[Any, Any], bool]]] = {
    "minimum": ("number", "number", lambda value, limit: value >= limit),
    "maximum": ("number", "number", lambda value, limit: value <= limit),
    "exclusiveMinimum": ("number", "number", lambda value, limit: value > limit),
    "exclusiveMaximum": ("number", "number", lambda value, limit: value < limit),
    "multipleOf": ("number", "number", lambda value, step: _is_multiple(value, step)),
    "minLength": ("string", "integer", lambda value, limit: len(value) >= limit),
    "maxLength": ("string", "integer", lambda value, limit: len(value) <= limit),
    "pattern": ("string", "string", lambda value, pattern: compiled(pattern).search(value) is not None),
    "minItems": ("array", "integer", lambda value, limit: len(value) >= limit),
    "maxItems": ("array", "integer", lambda value, limit: len(value) <= limit),
    "uniqueItems": ("array", "boolean", lambda value, on: not on or len(set(map(_identity, value))) == len(value)),
    "minProperties": ("object", "integer", lambda value, limit: len(value) >= limit),
    "maxProperties": ("object", "integer", lambda value, limit: len(value) <= limit),
    "required": ("object", "array", lambda value, names: all(name in value for name in names)),
}
COMBINATIONS = ("allOf", "anyOf", "oneOf")
CONDITIONS = ("not", "if", "then", "else")
ONE_SCHEMA = ("items", "additionalItems", "contains", "additionalProperties", "propertyNames", *CONDITIONS)
LISTS_OF_SCHEMAS = (*COMBINATIONS, "prefixItems")
MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
NOTES = (
    *("$schema", "$comment", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("format", "contentEncoding", "contentMediaType", "contentSchema", "discriminator"),
    # In no draft that csa reads, but written by zod and by users of pydantic.
    *("id", "example", "errorMessage", "markdownDescription"),
)


def require_enforceable(schema: dict[str, object] | None, provider: str) -> None:
    try:
        if schema is not None:
            _check_schema(schema)
    except (ValueError, RecursionError) as error:
        message = f"csa checks structured output itself for {provider}, and cannot enforce this schema: {error}."
        hint = "Change that part of the schema (docs/providers.md lists the keywords), or choose another --provider."
        raise CapabilityUnsupportedError(message, hint) from None


def is_enforceable(schema: dict[str, object]) -> bool:
    try:
        _check_schema(schema)
    except (ValueError, RecursionError):
        return False
    return True


def is_note(keyword: str) -> bool:
    return keyword in NOTES or keyword.startswith("x-")


def violation(value: object, schema: dict[str, object]) -> str | None:
    """The first way in which `value` breaks a schema that `require_enforceable` accepted."""
    if not any(repeats_a_group(pattern) for part in subschemas(schema) for pattern in _patterns(part)):
        return _violation(value, schema)
    # Such a pattern can take exponential time, and only a process can be stopped in mid-match.
    question = json.dumps([value, schema]).encode()
    try:
        done = subprocess.run(
            python_main(__name__), input=question, capture_output=True, timeout=MAX_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return TOO_LARGE
    problem: str | None = json.loads(done.stdout)
    return problem


def main() -> None:
    print(json.dumps(_violation(*json.load(sys.stdin))))


def _violation(value: object, schema: dict[str, object]) -> str | None:
    try:
        return _Validation(schema).first(value, schema, "$")
    except (RecursionError, ValueError):
        return TOO_LARGE


def _patterns(schema: dict[str, Any]) -> list[str]:
    patterns = list(schema.get("patternProperties", ()))
    if "pattern" in schema:
        patterns.append(schema["pattern"])
    return patterns


def tuple_parts(schema: dict[str, Any]) -> tuple[list[Any], Any]:
    """The schemas of an array's first items, and that of the rest, in the older spelling or the newer."""
    if isinstance(schema.get("items"), list):
        return schema["items"], schema.get("additionalItems", True)
    return schema.get("prefixItems", []), schema.get("items", True)


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and all that are written inside it."""
    if not isinstance(schema, dict):
        return
    yield schema
    children = []
    for key in ONE_SCHEMA:
        children += _listed(schema.get(key, []))
    for key in LISTS_OF_SCHEMAS:
        children += schema.get(key, [])
    for key in MAPS_OF_SCHEMAS:
        children += schema.get(key, {}).values()
    for child in children:
        yield from subschemas(child)


def _check_schema(root: dict[str, object]) -> None:
    """Raises ValueError if the schema has a keyword that csa cannot enforce, or a reference that leads nowhere."""
    known = {}
    for schema in subschemas(root):
        known[id(schema)] = schema
        for keyword, argument in schema.items():
            # Below the top, `$id` would change what a reference means.
            if not _is_understood(keyword, argument) and not (keyword == "$id" and schema is root):
                raise ValueError(f"it has {clip(json.dumps({keyword: argument})[1:-1], 80)}")
    cleared: set[int] = set()

    def follow(schema: Any, trail: tuple[int, ...]) -> None:
        if isinstance(schema, bool) or id(schema) in cleared:
            return
        if id(schema) not in known or id(schema) in trail:
            raise ValueError("a $ref leads to no schema, or back to itself")
        same_value = [child for key in COMBINATIONS for child in schema.get(key, [])]
        same_value += [schema[key] for key in CONDITIONS if key in schema]
        for child in (*same_value, target(schema.get("$ref"), root)):
            follow(child, (*trail, id(schema)))
        cleared.add(id(schema))

    for schema in known.values():
        follow(schema, ())


def _is_understood(keyword: str, argument: Any) -> bool:
    if keyword == "items":
        return all(isinstance(child, dict | bool) for child in _listed(argument))
    if keyword == "patternProperties" and not (isinstance(argument, dict) and all(map(is_pattern, argument))):
        return False
    if keyword in ONE_SCHEMA:
        return isinstance(argument, dict | bool)
    if keyword in LISTS_OF_SCHEMAS:
        return isinstance(argument, list) and all(isinstance(child, dict | bool) for child in argument)
    if keyword in MAPS_OF_SCHEMAS:
        return isinstance(argument, dict) and all(isinstance(child, dict | bool) for child in argument.values())
    if keyword in LIMITS and not TYPES[LIMITS[keyword][1]](argument):
        return False
    match keyword:
        case "type":
            return all(isinstance(name, str) and name in TYPES for name in _listed(argument))
        case "required":
            return all(isinstance(name, str) for name in argument)
        case "multipleOf":
            return bool(argument > 0)
        case "pattern":
            return is_pattern(argument)
        case "enum":
            return isinstance(argument, list)
        case "$ref":
            return isinstance(argument, str) and (argument == "#" or argument.startswith("#/"))
    return keyword in (*LIMITS, "const") or is_note(keyword)


def _listed(argument: Any) -> list[Any]:
    if isinstance(argument, list):
        return argument
    return [argument]


def target(reference: str | None, root: object) -> Any:
    """The schema that a `$ref` names: None if there is no such place, and True if there is no reference."""
    if reference is None:
        return True
    found: Any = root
    from urllib.parse import unquote  # Slow to load, and seldom needed.

    for step in unquote(reference).split("/")[1:]:
        step = step.replace("~1", "/").replace("~0", "~")
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        if not isinstance(found, dict):
            return None
        found = found.get(step)
    return found


def _identity(value: object) -> object:
    """A key that is equal for values that JSON takes as equal: 1 and 1.0 are, 1 and true are not."""
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    if isinstance(value, bool):
        return "boolean", str(value).encode()
    return value


def _schemas_of_property(name: str, schema: dict[str, Any]) -> list[Any]:
    found = [part for pattern, part in schema.get("patternProperties", {}).items() if compiled(pattern).search(name)]
    if name in schema.get("properties", {}):
        found.append(schema["properties"][name])
    return found or [schema.get("additionalProperties", True)]


class _Validation:
    def __init__(self, root: dict[str, object]) -> None:
        self._root = root
        # Up to draft 7, the keywords beside a `$ref` count for nothing.
        self._ref_stands_alone = "/draft/20" not in str(root.get("$schema"))
        self._steps = 0

    def first(self, value: object, schema: Any, place: str) -> str | None:
        """The first way in which `value`, which is at `place` in the output, breaks `schema`."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise ValueError
        if schema is True:
            return None
        if schema is False:
            return f"{place} is not allowed"
        if "$ref" in schema and self._ref_stands_alone:
            schema = {"$ref": schema["$ref"]}
        for keyword, argument in schema.items():
            if not self._holds(value, keyword, argument):
                return f"{place} fails {keyword}: {clip(json.dumps(argument), 200)}"
        for part in self._parts(value, schema, place):
            if problem := self.first(*part):
                return problem
        return None

    def _holds(self, value: object, keyword: str, argument: Any) -> bool:
        if keyword in LIMITS:
            applies_to, _, test = LIMITS[keyword]
            return not TYPES[applies_to](value) or test(value, argument)
        match keyword:
            case "type":
                return any(TYPES[name](value) for name in _listed(argument))
            case "enum":
                return _identity(value) in map(_identity, argument)
            case "const":
                return _identity(value) == _identity(argument)
            case "not":
                return self.first(value, argument, "") is not None
            case "contains" if isinstance(value, list):
                return any(self.first(item, argument, "") is None for item in value)
            case "anyOf":
                return any(self.first(value, option, "") is None for option in argument)
            case "oneOf":
                return sum(self.first(value, option, "") is None for option in argument) == 1
        return True

    def _parts(self, value: object, schema: Any, place: str) -> Iterator[tuple[object, Any, str]]:
        """Each further pair of a value and a schema that must agree."""
        for other in schema.get("allOf", []):
            yield value, other, place
        if "$ref" in schema:
            yield value, target(schema["$ref"], self._root), place
        if "if" in schema:
            if self.first(value, schema["if"], "") is None:
                yield value, schema.get("then", True), place
            else:
                yield value, schema.get("else", True), place
        if isinstance(value, list):
            leading, rest = tuple_parts(schema)
            item_schemas = chain(leading, repeat(rest))
            for index, item in enumerate(value):
                yield item, next(item_schemas), f"{place}[{index}]"
        if isinstance(value, dict):
            for name, item in value.items():
                inner = f"{place}.{clip(name, 60)}"
                for part in _schemas_of_property(name, schema):
                    yield item, part, inner
                if "propertyNames" in schema:
                    yield name, schema["propertyNames"], f"the name of {inner}"


def _is_multiple(value: float, step: float) -> bool:
    from fractions import Fraction  # Slow to load, and seldom needed.

    return Fraction(str(value)) % Fraction(str(step)) == 0
