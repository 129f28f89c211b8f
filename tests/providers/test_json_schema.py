"""The schema validator, and the JSON that is taken from a final message."""

import pytest

from csa.errors import CapabilityUnsupportedError
from csa.providers.json_schema import require_enforceable, violation
from csa.providers.structured_output import json_in
from csa.types.findings import PRESET

LATER_DRAFT = "https://json-schema.org/draft/2020-12/schema"
TREE = {"properties": {"kids": {"items": {"$ref": "#"}}}, "required": ["kids"]}
CASES = [
    ({"type": "integer"}, 1.0, True),
    ({"type": ["number", "null"]}, None, "1"),
    ({"enum": [1, [0]]}, [0.0], [False]),
    ({"const": {"a": 1}}, {"a": 1}, {"a": True}),
    ({"minimum": 1, "exclusiveMaximum": 2}, 1, 2),
    ({"exclusiveMinimum": 1, "maximum": 2}, 2, 1),
    ({"multipleOf": 0.1}, 0.3, 0.35),
    ({"minLength": 1, "maxLength": 1}, "\U0001f600", ""),
    ({"pattern": r"^[$a]\d+$"}, "$12", "a12\n"),
    ({"minItems": 1, "maxItems": 2, "uniqueItems": True}, [1, True], [1, 1.0]),
    ({"items": {"type": "string"}}, ["a"], ["a", 1]),
    ({"properties": {"a": True}, "additionalProperties": False}, {"a": 1}, {"b": 1}),
    ({"additionalProperties": {"type": "null"}, "minProperties": 1, "maxProperties": 1}, {"a": None}, {"a": 1}),
    ({"propertyNames": {"maxLength": 1}}, {"a": 1}, {"ab": 1}),
    ({"allOf": [{"minimum": 1}, {"not": {"const": 2}}]}, 1, 2),
    ({"anyOf": [{"type": "null"}, {"minLength": 2}]}, None, "a"),
    ({"oneOf": [{"minimum": 1}, {"minimum": 2}]}, 1, 2),
    ({"$defs": {"a/b": {"type": "null"}}, "$ref": "#/$defs/a~1b"}, None, 1),
    ({"definitions": {"a": {"type": "array"}}, "$ref": "#/definitions/a", "maxItems": 1}, [1, 2], 1),
    ({"$schema": LATER_DRAFT, "$defs": {"a": {}}, "$ref": "#/$defs/a", "maxItems": 1}, [1], [1, 2]),
    ({"pattern": r"^\s[\s]\S[\S]$"}, "\xa0\ufeff\x1c\U0001f600", "  a\u2003"),
    ({"pattern": r"^\cC(?<name>.)$"}, "\x03a", "\x03\r"),
    ({"pattern": r"^([a-z]+\.)+org$", "format": "hostname"}, "a.b.org", "org"),
    ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
    ({"prefixItems": [{"type": "string"}], "items": {"type": "null"}}, ["a", None], [None]),
    ({"contains": {"const": 1}}, [0, 1], [0]),
    ({"patternProperties": {"^a": {"type": "null"}}, "additionalProperties": False}, {"ab": None}, {"ab": 1}),
    ({"if": {"minimum": 5}, "then": {"maximum": 6}, "else": {"const": 1}}, 6, 2),
    (TREE, {"kids": [{"kids": []}]}, {"kids": [{}]}),
    (PRESET, {"verdict": "approve", "findings": [], "verification": [], "risks": []}, {"verdict": "approve"}),
]
UNENFORCEABLE = [
    {"unevaluatedItems": False},
    {"items": [1]},
    {"if": {"$ref": "#"}},
    {"type": "text"},
    {"minimum": "1"},
    {"multipleOf": 0},
    {"properties": []},
    {"pattern": r"\p{L}"},
    {"$ref": "other.json"},
    {"$ref": "#/$defs/missing"},
    {"$ref": "#/default", "default": {"if": {}}},
    {"$ref": "#"},
    {"$defs": {"a": {"anyOf": [{"$ref": "#/$defs/b"}]}, "b": {"not": {"$ref": "#/$defs/a"}}}},
    {"items": {"$id": "inner"}},
]


@pytest.mark.parametrize(("schema", "good", "bad"), CASES)
def test_each_keyword_is_enforced(schema, good, bad):
    require_enforceable(schema, "pi")
    assert violation(good, schema) is None and violation(bad, schema)


@pytest.mark.parametrize("schema", UNENFORCEABLE)
def test_what_cannot_be_enforced_is_refused(schema):
    with pytest.raises(CapabilityUnsupportedError, match=r"this schema: (it has \"|a \$ref leads)"):
        require_enforceable(schema, "pi")


def test_a_pattern_that_backtracks_is_given_up_on(monkeypatch):
    monkeypatch.setattr("csa.providers.json_schema.MAX_SECONDS", 0.5)
    assert "too large" in violation("a" * 60 + "!", {"pattern": "^(a+)+$"})


def test_references_that_multiply_are_given_up_on():
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    schema = {"$defs": {**doubling, "60": {}}, "$ref": "#/$defs/0"}
    require_enforceable(schema, "pi")
    assert "too large" in violation({}, schema)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (' {"a": 1}\n', {"a": 1}),
        ('Here:\n```json\n{"a": 1}\n```\nDone.', {"a": 1}),
        ("```\n{}\n```\nor\n```\n{}\n```", None),
        ('{"a": NaN}', None),
        ('{"a": 1e999}', None),
        (None, None),
    ],
)
def test_json_is_taken_from_a_final_message_only_when_it_is_plain(text, found):
    assert json_in(text) == found
