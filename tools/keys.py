"""The declaration as pydantic describes it, with the docstring of each key."""

from __future__ import annotations

import ast
import inspect
import itertools
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from hermes_fleet.declaration import schema, values

Json = dict[str, Any]

# pydantic cannot see what a plain validator accepts.
_KINDS = {
    get_args(annotated)[1].func: kind
    for annotated, kind in (
        (values.TextOrSecret, "text or secret"),
        (values.Url, "text or secret"),
        (values.EnvValue, "text or secret"),
        (values.OnlySecret, "secret"),
    )
}


def _docstrings(section: type[BaseModel]) -> dict[str, str]:
    """pydantic's `use_attribute_docstrings` would parse the source at every start."""
    [definition] = ast.parse(inspect.getsource(section)).body
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(key.target): " ".join(ast.literal_eval(text.value).split())
        for key, text in itertools.pairwise(definition.body)
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


class _Described(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Json:
        return self.generate_inner(schema["schema"])

    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> Json:
        kind = _KINDS.get(schema["function"]["function"])
        return {"type": "string", "$comment": kind} if kind else {}

    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        found = super().model_schema(schema)
        found["description"] = " ".join(found["description"].split())
        texts: dict[str, str] = {}
        for section in schema["cls"].__mro__:
            if issubclass(section, BaseModel) and section.model_fields:
                texts = _docstrings(section) | texts
        for key, entry in found["properties"].items():
            if key not in texts:
                raise SystemExit(f"{found['title']}.{key} needs a docstring")
            entry["description"] = texts[key]
            if entry.get("default") is None or isinstance(entry["default"], dict | list):
                entry.pop("default", None)
        return found

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value


def sections() -> dict[str, Json]:
    """A JSON Schema for each class of the declaration, by its name."""
    whole = schema.Declaration.model_json_schema(schema_generator=_Described)
    parts = whole.pop("$defs")
    return {"Declaration": whole, **parts}


def section_of(entry: Json) -> str | None:
    return entry["$ref"].rpartition("/")[2] if "$ref" in entry else None
