"""Runs among the tools. Its file has an OpenAPI document, and pairs of a schema and a value."""

import json
import sys
from pathlib import Path

import jsonschema
import openapi_spec_validator

api, checks = json.loads(Path(sys.argv[1]).read_text())
openapi_spec_validator.validate(api)
for schema, value in checks:
    jsonschema.validate(value, schema | {"components": api["components"]})
