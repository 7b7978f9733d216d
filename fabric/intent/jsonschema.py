"""The inventory's YAML files as JSON Schema, for editors. pydantic makes it from the models that `validate` uses."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from fabric.intent import editor_types, schema
from fabric.intent.schema import models


def of(kind: str) -> JsonSchemaValue:
    """Return the JSON Schema of a `fabric`, `tenant` or `service` file."""
    by_kind: dict[str, type[BaseModel]] = {
        "fabric": models.fabric(),
        "tenant": models.tenant(),
        "service": schema.Service,
        "provider": schema.Provider,
    }
    return of_model(by_kind[kind], f"fabctl {kind}, format {schema.FORMAT}")


def of_model(model: type[BaseModel], title: str) -> JsonSchemaValue:
    """Return the JSON Schema of the files that a model validates."""
    body = model.model_json_schema(schema_generator=_ForEditors)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **body, "title": title}


class _ForEditors(GenerateJsonSchema):
    """Widens pydantic's schema to what an editor sees in a YAML file that fabctl accepts."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        shape = super().str_schema(schema) | {"type": editor_types.SCALARS}
        shape.pop("minLength", None)
        return shape

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return super().int_schema(schema) | editor_types.INTEGER

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return editor_types.boolean()

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        return {"enum": list(schema["expected"])}

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": editor_types.SCALARS}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        shape = super().function_before_schema(schema)
        if shape.get("type") != "array":
            return shape
        # One item may stand for a list of one.
        return {"anyOf": [{"type": "array", "items": shape["items"]}, shape["items"]]}

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "object", "additionalProperties": self.generate_inner(schema["values_schema"])}

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return _or_empty(self.generate_inner(schema["schema"]))

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        # Not every editor applies YAML's merge key before it validates.
        shape: JsonSchemaValue = super().model_schema(schema) | {"patternProperties": {"^<<$": {}}}
        return shape if "required" in shape else _or_empty(shape)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _or_empty(shape: JsonSchemaValue) -> JsonSchemaValue:
    """Allow a key with no value, which has its default."""
    if "enum" in shape:
        return shape | {"enum": [*shape["enum"], None]}
    if "type" in shape:
        types = [shape["type"]] if isinstance(shape["type"], str) else shape["type"]
        return shape | {"type": [*types, "null"]}
    return {"anyOf": [*shape.get("anyOf", [shape]), {"type": "null"}]}
