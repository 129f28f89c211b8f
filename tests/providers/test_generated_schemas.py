"""Schemas in the shapes that pydantic and zod write, through the real binaries."""

import json

from csa.providers.json_schema import subschemas
from tests.providers.stage import gated, providers
from tests.support.repos import write


def tagged(kind, **more):
    return {"type": "object", "properties": {"kind": {"const": kind}, **more}, "required": ["kind"]}


PET = {
    "oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}],
    "discriminator": {"propertyName": "kind", "mapping": {"cat": "#/$defs/Cat", "dog": "#/$defs/Dog"}},
}
NODE = {
    "type": "object",
    "properties": {
        "pet": PET,
        "span": {"type": "array", "prefixItems": [{"type": "string"}, {"type": "integer"}], "minItems": 2},
        "owner": {"type": "string", "format": "email", "pattern": r"^[a-z]+@([a-z]+\.)+[a-z]{2,}$"},
        "slug": {"id": "Slug", "type": "string", "pattern": r"(?i)^[\w\-\_]+$", "example": "a-b"},
        "kids": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
    },
    "required": ["pet", "span"],
}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"Node": NODE, "Cat": tagged("cat"), "Dog": tagged("dog", born={"type": "string", "format": "date"})},
    "$ref": "#/$defs/Node",
}
LEAF = {"pet": {"kind": "cat"}, "span": ["a", 1]}
GOOD = {"pet": {"kind": "dog", "born": "2020-01-01"}, "span": ["b", 2], "owner": "a@example.org", "kids": [LEAF]}


@providers(gated)
def test_a_recursive_root_with_a_tagged_union_a_tuple_and_formats(stage):
    write(stage.folder, {"schema.json": json.dumps(SCHEMA)})
    stage.model.play(stage.agent.answer({**GOOD, "span": [2, "b"]}), stage.agent.answer(GOOD))
    run = stage.start("--schema", stage.folder / "schema.json")
    assert (run["status"], run["structured_output"], run["denials"]) == ("complete", GOOD, 0)
    assert "$.span[0] fails type" in stage.heard()
    for tool in stage.model.requests[0]["tools"]:
        if tool.get("name") == "StructuredOutput":
            sent = tool["input_schema"]
            assert sent["type"] == "object" and "pet" in sent["properties"]
            for part in subschemas(sent):
                assert "$ref" not in part or part["$ref"].rpartition("/")[2] in sent["$defs"]
