"""The caller's JSON Schema: its strict form for the model API, and the way back from the model's answer.

Strict mode wants every property required and no others allowed. So an optional property is sent as nullable, and
such nulls are dropped again before the answer is checked against the caller's own schema.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn
from urllib.parse import unquote

import jsonschema
from referencing import Registry
from referencing.exceptions import Unresolvable

from ask_codex.codex import patterns
from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line

MAX_SCHEMA_BYTES = 256 << 10
_MAX_NODES = 20_000
_WRAPPER = "value"
_KEPT = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems", "enum")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
# The API refuses these, so the model is told of them in words, and the answer is checked here.
_TOLD = ("minLength", "maxLength", "uniqueItems", "format", "pattern", "not", "contains", "if", "then", "else")
_SHAPES = ("type", "properties", "items", "prefixItems", "enum", "const", "anyOf", "oneOf", "allOf", "$ref")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}


def _refuse(reason: str, fix: str) -> NoReturn:
    raise Problem("schema", f"`outputSchema` cannot be used: {reason}.", fix)


def _match(_: object, pattern: str, value: object, __: object) -> Iterator[jsonschema.ValidationError]:
    if isinstance(value, str) and not patterns.compiled(pattern).search(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


class OutputSchema:
    def __init__(self, schema: Json) -> None:
        self._root = schema
        self._names: dict[str, str] = {}
        self._definitions: Json = {}
        self._nodes = 0
        try:
            if len(json.dumps(schema)) > MAX_SCHEMA_BYTES:
                _refuse(f"it is over the limit of {MAX_SCHEMA_BYTES >> 10} KB", "Send a smaller schema.")
            dialect = schema if isinstance(schema.get("$schema"), str) else {}
            kind = jsonschema.validators.validator_for(dialect, default=jsonschema.Draft202012Validator)
            kind.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
            kind = jsonschema.validators.extend(kind, {"pattern": _match})  # type: ignore[no-untyped-call]
            # A reference to a root that names its dialect would bring the plain validator back.
            root = {key: value for key, value in schema.items() if key != "$schema"}
            # An empty registry cannot fetch anything.
            self._validator = kind(root, registry=Registry())
            strict = self._strict(self._flat(schema, "#"), "#")
        except jsonschema.SchemaError as error:
            _refuse(f"it is not a valid JSON Schema at {error.json_path}: {one_line(error.message)}", "Correct it.")
        except re.error as error:
            _refuse(f"a pattern cannot be read: {one_line(error.msg)}", "Correct it.")
        except RecursionError:
            _refuse("it is nested too deeply, or a reference leads only to itself", "Flatten it.")
        self._wrapped = strict.get("type") != "object"
        self.strict = _closed({_WRAPPER: strict}) if self._wrapped else strict
        if self._definitions:
            self.strict["$defs"] = self._definitions

    def _target(self, reference: str) -> Any:
        if reference != "#" and not reference.startswith("#/"):
            _refuse(f"it refers to {one_line(reference)}, and references are never fetched", "Put it under $defs.")
        node: Any = self._root
        try:
            for step in reference.split("/")[1:]:
                key = unquote(step).replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            _refuse(f"the reference {one_line(reference)} leads nowhere", "Correct the reference.")
        return node

    def _flat(self, node: Any, where: str) -> Json:
        """The node with its reference and its allOf folded in."""
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            _refuse(f"it has more than {_MAX_NODES:,} parts", "Send a smaller schema.")
        if not isinstance(node, dict):
            _refuse(f"{where} allows any value or none", "Give it a type.")
        parts = [*([self._target(node["$ref"])] if "$ref" in node else []), *node.get("allOf", [])]
        own = {key: value for key, value in node.items() if key not in ("$ref", "allOf")}
        return _combined([*(self._flat(part, where) for part in parts), own]) if parts else own

    def _branches(self, node: Json, where: str) -> list[Any]:
        """A union's alternatives, each with what the union itself demands."""
        branches = node.get("anyOf") or node.get("oneOf") or []
        shared: Json = {key: node[key] for key in ("type", "properties", "required", "items") if key in node}
        return [_combined([shared, self._flat(branch, where)]) for branch in branches] if shared else branches

    def _strict(self, node: Any, where: str) -> Json:
        if isinstance(node, dict) and [key for key in node if key in _SHAPES] == ["$ref"]:
            reference = self._definition(node["$ref"])
            # A reference may have no keyword beside it.
            return {"anyOf": [reference], "description": node["description"]} if "description" in node else reference
        node = self._flat(node, where)
        strict = {key: node[key] for key in _KEPT if key in node and not isinstance(node[key], bool)}
        if node.get("format") in _FORMATS:
            strict["format"] = node["format"]
        if "pattern" in node:
            patterns.compiled(node["pattern"])
            if not re.search(r"\(\?<?[=!]|\\[1-9kpP]", node["pattern"]):
                strict["pattern"] = node["pattern"]
        told = [f"{key}: {json.dumps(node[key])}" for key in _TOLD if key in node and key not in strict]
        if description := "; ".join(filter(None, [node.get("description"), *told])):
            strict["description"] = description
        if branches := self._branches(node, where):
            return strict | {"anyOf": [self._strict(branch, where) for branch in branches]}
        if "const" in node:
            strict["enum"] = [node["const"]]
        types = _types(node, strict.get("enum"), where)
        if "object" in types:
            strict |= self._object(node, where)
        if "array" in types:
            members = _positional(node) + ([node["items"]] if isinstance(node.get("items"), dict) else [])
            if not members:
                _refuse(f"the array at {where} does not say what it holds", "Give it items.")
            forms = [self._strict(member, f"{where}/items") for member in members]
            strict["items"] = forms[0] if len(forms) == 1 else {"anyOf": forms}
        return strict | {"type": types[0] if len(types) == 1 else types}

    def _definition(self, reference: str) -> Json:
        if reference not in self._names:
            stem = re.sub(r"\W", "", reference.rpartition("/")[2], flags=re.ASCII) or "root"
            name = f"{stem}_{len(self._names)}" if stem in self._names.values() else stem
            self._names[reference] = name
            self._definitions[name] = self._strict(self._flat(self._target(reference), reference), reference)
        return {"$ref": f"#/$defs/{self._names[reference]}"}

    def _object(self, node: Json, where: str) -> Json:
        properties = node.get("properties", {})
        required = node.get("required", [])
        closed = node.get("additionalProperties", "properties" not in node) is False and "patternProperties" not in node
        if not properties and not closed:
            fix = "List its properties, or use an array of objects with a key and a value."
            _refuse(f"the object at {where} has free-form keys, which strict output cannot express", fix)
        if unknown := [name for name in required if name not in properties]:
            _refuse(f"{where} requires {one_line(unknown[0])} but does not describe it", "Add it to properties.")
        strict = {name: self._strict(member, f"{where}/properties/{name}") for name, member in properties.items()}
        return _closed({name: form if name in required else _nullable(form) for name, form in strict.items()})

    def read(self, answer: str) -> Any:
        """The value in a model's answer, checked against the caller's schema."""
        fix = "The text is kept as the answer. Ask again, with this `sessionId` and the same `outputSchema`."
        fenced = re.fullmatch(r"(?s)```\w*\n(.*)```", answer.strip())
        try:
            value = json.loads(fenced[1] if fenced else answer, parse_constant=int)
            if self._wrapped and isinstance(value, dict) and set(value) == {_WRAPPER}:
                value = value[_WRAPPER]
            value = self._restored(value, self._root)
            error = jsonschema.exceptions.best_match(self._validator.iter_errors(value))
        except (ValueError, RecursionError, Unresolvable, re.error) as fault:
            raise Problem("schema", f"The answer cannot be read as JSON: {one_line(str(fault))}.", fix) from None
        if error:
            reason = f"The answer does not fit `outputSchema` at {error.json_path}: {one_line(error.message)}."
            raise Problem("schema", reason, fix)
        return value

    def _fits(self, value: Any, node: Any) -> bool:
        return bool(self._validator.evolve(schema=node).is_valid(value))

    def _restored(self, value: Any, node: Any) -> Any:
        """The value without the nulls that stand for absent properties."""
        if not isinstance(value, dict | list) or not isinstance(node, dict):
            return value
        self._nodes = 0
        flat = self._flat(node, "#")
        if branches := self._branches(flat, "#"):
            attempts = (self._restored(value, branch) for branch in branches if self._may_hold(branch, value))
            return next((attempt for attempt in attempts if self._fits(attempt, node)), value)
        if isinstance(value, list):
            first = _positional(flat)
            return [self._restored(v, first[n] if n < len(first) else flat.get("items")) for n, v in enumerate(value)]
        properties = flat.get("properties", {})
        required = flat.get("required", [])
        return {
            name: self._restored(member, properties.get(name))
            for name, member in value.items()
            if member is not None or name in required or name not in properties or self._fits(None, properties[name])
        }

    def _may_hold(self, branch: Any, value: Any) -> bool:
        """A quick look at a branch's tags, since trying each branch of a recursive union takes exponential time."""
        flat = self._flat(branch, "#")
        if not isinstance(value, dict) or "properties" not in flat:
            return True
        tags = {name: form for name, form in flat["properties"].items() if isinstance(value.get(name), str)}
        return set(flat.get("required", [])) <= set(value) and all(self._fits(value[n], f) for n, f in tags.items())


def _combined(parts: list[Json]) -> Json:
    combined: Json = {}
    for part in parts:
        properties = dict(combined.get("properties", {}))
        for name, form in part.get("properties", {}).items():
            properties[name] = {"allOf": [properties[name], form]} if name in properties else form
        required = [*combined.get("required", []), *part.get("required", [])]
        combined |= part | ({"properties": properties} if properties else {}) | {"required": required}
    return combined


def _positional(node: Json) -> list[Any]:
    return list(node["items"] if isinstance(node.get("items"), list) else node.get("prefixItems", []))


def _types(node: Json, choices: list[Any] | None, where: str) -> list[str]:
    if "type" in node:
        return [node["type"]] if isinstance(node["type"], str) else list(node["type"])
    if choices and all(type(choice) in _TYPES for choice in choices):
        return sorted({_TYPES[type(choice)] for choice in choices})
    if "properties" in node:
        return ["object"]
    if "items" in node or "prefixItems" in node:
        return ["array"]
    _refuse(f"{where} allows any value, which strict output cannot express", "Give it a type.")


def _closed(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _nullable(form: Json) -> Json:
    null = {"type": "null"}
    if "anyOf" in form:
        return form if null in form["anyOf"] else form | {"anyOf": [*form["anyOf"], null]}
    return {"anyOf": [form, null]}
