import datetime
import enum
import json
from typing import Annotated, Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from ask_codex.codex.schema import OutputSchema
from ask_codex.model.errors import Problem

ALLOWED = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "description", "$ref"}
ALLOWED |= {"$defs", "minimum", "maximum", "minItems", "maxItems", "format", "pattern"}


def assert_strict(node):
    """The API's rules, as its documentation states them."""
    assert set(node) <= ALLOWED and {"type", "anyOf", "$ref"} & set(node)
    assert "$ref" not in node or len(node) == 1
    if "object" in node.get("type", ""):
        assert node["additionalProperties"] is False and node["required"] == list(node["properties"])
    inner = [*node.get("properties", {}).values(), *node.get("anyOf", []), *node.get("$defs", {}).values()]
    for child in inner + ([node["items"]] if "items" in node else []):
        assert_strict(child)


def round_trip(schema, answer):
    converted = OutputSchema(schema)
    assert converted.strict["type"] == "object"
    assert_strict(converted.strict)
    answer = {"value": answer} if list(converted.strict["properties"]) == ["value"] else answer
    jsonschema.validate(answer, converted.strict)
    return converted.read(json.dumps(answer))


# Each case is a schema, what a strict model answers, and the value that the caller should get.
LEAVES = st.sampled_from(
    [
        ({"type": "string", "minLength": 1, "default": "x"}, "s", "s"),
        ({"type": "integer", "minimum": 0}, 0, 0),
        ({"type": ["boolean", "null"]}, None, None),
        ({"enum": ["a", "b"]}, "b", "b"),
        ({"const": 3}, 3, 3),
        ({"$ref": "#/definitions/a~1b", "description": "d"}, {"n": None}, {}),
    ]
)


@st.composite
def objects(draw, inner):
    schema, answer, value = {"type": "object", "properties": {}, "required": []}, {}, {}
    for name in draw(st.sets(st.sampled_from(["a", "type", "properties", "$ref", "é"]), min_size=1)):
        schema["properties"][name], answer[name], value[name] = draw(inner)
        if draw(st.booleans()):
            schema["required"].append(name)
        elif draw(st.booleans()) and "null" not in json.dumps(schema["properties"][name]):
            answer[name] = None
            del value[name]
    return schema, answer, value


def grown(inner):
    return st.one_of(
        objects(inner),
        inner.map(lambda case: ({"type": "array", "items": case[0]}, [case[1]], [case[2]])),
        inner.map(lambda case: ({"allOf": [case[0]]}, *case[1:])),
        objects(inner).map(lambda case: ({"oneOf": [{"type": "number"}, case[0]]}, *case[1:])),
    )


@given(st.recursive(LEAVES, grown, max_leaves=8))
def test_a_strict_answer_comes_back_in_the_callers_form(case):
    schema, answer, value = case
    shared = {"a/b": {"type": "object", "properties": {"n": {"type": "number"}}}}
    assert round_trip(schema | {"definitions": shared}, answer) == value


class Colour(enum.Enum):
    RED = "red"


class Leaf(BaseModel):
    kind: Literal["leaf"]
    colour: Colour = Colour.RED
    day: datetime.date | None = None


class Branch(BaseModel):
    kind: Literal["branch"]
    span: tuple[int, str]
    children: list[Annotated["Branch | Leaf", Field(discriminator="kind")]] = []


def test_pydantics_recursive_unions_and_tuples():
    leaf = {"kind": "leaf", "colour": None, "day": None}
    answer = {
        "kind": "branch",
        "span": [1, "a"],
        "children": [leaf, {"kind": "branch", "span": [2, "b"], "children": None}],
    }
    value = round_trip(Branch.model_json_schema(), answer)
    assert value["children"] == [{"kind": "leaf", "day": None}, {"kind": "branch", "span": [2, "b"]}]
    Branch.model_validate(value)


def test_zods_draft_7_with_references_into_its_own_properties():
    email = {"type": "string", "format": "email", "pattern": r"^(?!\.)[a-z.]+@[a-z.]+$"}
    person = {"type": "object", "properties": {"email": email, "site": {"type": "string", "format": "uri"}}}
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {"from": person, "to": {"$ref": "#/properties/from"}, "next": {"$ref": "#"}},
        "required": ["from"],
        "additionalProperties": False,
    }
    answer = {"from": {"email": "a@b.c", "site": None}, "to": {"email": None, "site": None}, "next": None}
    assert round_trip(schema, answer) == {"from": {"email": "a@b.c"}, "to": {}}
    with pytest.raises(Problem, match=r"\$\.from\.email"):
        OutputSchema(schema).read('{"from": {"email": ".a@b.c"}}')


def test_a_union_that_only_says_which_fields_are_needed():
    text = {"type": "string"}
    schema = {
        "type": "object",
        "properties": {"a": text, "b": text},
        "anyOf": [{"required": ["a"]}, {"required": ["b"]}],
    }
    assert round_trip(schema, {"a": None, "b": "x"}) == {"b": "x"}


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({}, "any value"),
        ({"type": "object"}, "free-form"),
        ({"properties": {"m": {"type": "object", "additionalProperties": {"type": "string"}}}}, "#/properties/m"),
        ({"properties": {"m": True}}, "any value"),
        ({"type": "array"}, "what it holds"),
        ({"type": "thing"}, "not a valid JSON Schema"),
        ({"$ref": "file:///etc/passwd"}, "never fetched"),
        ({"$ref": "#/nowhere"}, "leads nowhere"),
        ({"type": "string", "pattern": "("}, "pattern cannot be read"),
        ({"$ref": "#"}, "only to itself"),
        ({"description": "x" * 300_000}, "256 KB"),
    ],
)
def test_what_cannot_be_made_strict_is_refused_with_the_reason(schema, reason):
    with pytest.raises(Problem, match=reason) as raised:
        OutputSchema(schema)
    assert raised.value.kind == "schema"


@pytest.mark.parametrize(
    ("pattern", "fits", "misfits"),
    [
        (r"^\p{L}+$", "Zoë你", "a1"),
        (r"^[\p{Lu}\d_]\P{N}$", "Éa", "É1"),
        (r"^\p{Script=Greek}+$", "αβ", "ab"),
        (r"^(?<first>.)\k<first>\u{1F600}$", "aa😀", "ab😀"),
    ],
)
def test_patterns_mean_what_they_do_in_javascript(pattern, fits, misfits):
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "string", "pattern": pattern}
    assert OutputSchema(schema).read(json.dumps({"value": fits})) == fits
    with pytest.raises(Problem, match="does not match"):
        OutputSchema(schema).read(json.dumps({"value": misfits}))
