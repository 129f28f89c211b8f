"""A schema as the input of the tool that takes the answer.

It must suit both the CLI's checker, which is strict about draft 7, and the API, which reads draft 2020-12 and wants a
plain object at the top. What they do not share is loosened and described in words, and csa checks the original.
"""

import json
import re
from typing import Any

from csa.providers.json_schema import (
    COMBINATIONS,
    MAPS_OF_SCHEMAS,
    ONE_SCHEMA,
    is_enforceable,
    is_note,
    target,
    tuple_parts,
)
from csa.providers.patterns import is_strict

KEPT_NOTES = ("title", "description", "default", "examples")
REWRITTEN = ("$id", "$defs", "definitions", "items", "prefixItems", "additionalItems")


def tool_schema(schema: dict[str, object]) -> dict[str, object]:
    if not is_enforceable(schema):
        # Then the CLI is the only checker, and nothing may be loosened. It rejects the name of a later draft.
        return {"type": "object", **{key: schema[key] for key in schema if key != "$schema"}}
    converter = _Converter(schema)
    top: Any = schema
    while isinstance(top, dict) and "$ref" in top:
        top = target(top["$ref"], schema)
    converted: dict[str, Any] = {}
    if isinstance(top, dict):
        converted = converter.convert(top)
    for keyword in COMBINATIONS:
        if keyword in converted:
            _describe(converted, f"It must satisfy {json.dumps({keyword: converted.pop(keyword)})}")
    if converter.definitions:
        converted["$defs"] = converter.definitions
    return {**converted, "type": "object"}


def _describe(schema: dict[str, Any], sentence: str) -> None:
    schema["description"] = f"{schema.get('description', '')} {sentence}".strip()


class _Converter:
    """Loosens a schema. Whatever is referred to gets a place in `definitions`, since its old place may be gone."""

    def __init__(self, root: dict[str, object]) -> None:
        self.definitions: dict[str, Any] = {}
        self._root = root
        self._names: dict[str, str] = {}

    def convert(self, schema: Any) -> Any:
        if isinstance(schema, bool):
            return schema
        if "$ref" in schema:
            notes = {key: schema[key] for key in KEPT_NOTES if key in schema}
            return {"$ref": self._refer_to(schema["$ref"]), **notes}
        converted: dict[str, Any] = {}
        for keyword, argument in schema.items():
            if keyword in REWRITTEN or (is_note(keyword) and keyword not in KEPT_NOTES):
                continue
            if keyword in ONE_SCHEMA:
                argument = self.convert(argument)
            elif keyword in COMBINATIONS:
                argument = [self.convert(child) for child in argument]
            elif keyword in MAPS_OF_SCHEMAS:
                argument = {name: self.convert(child) for name, child in argument.items()}
            converted[keyword] = argument
        self._convert_items(schema, converted)
        if not is_strict(schema.get("pattern", "")):
            _describe(converted, f"It must match {converted.pop('pattern')}")
        if "format" in schema:
            _describe(converted, f"Format: {schema['format']}.")
        return converted

    def _convert_items(self, schema: dict[str, Any], converted: dict[str, Any]) -> None:
        leading, rest = tuple_parts(schema)
        if leading:
            _describe(converted, f"The first items, in order: {json.dumps([self.convert(item) for item in leading])}")
        elif rest is not True:
            converted["items"] = self.convert(rest)

    def _refer_to(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"\W", "", reference.rpartition("/")[2], flags=re.ASCII) + f"_{len(self._names)}"
            self._names[reference] = name
            self.definitions[name] = self.convert(target(reference, self._root))
        return f"#/$defs/{self._names[reference]}"
