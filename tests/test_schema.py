"""The published schema is the one that the program gives, with every type, limit and default."""

import json

from support import ROOT

import simnet


def test_the_published_schema_is_current():
    # Compared as data: versions of pydantic differ in the order of keys, and in 0 against 0.0.
    published = json.loads((ROOT / "docs" / "scenario.schema.json").read_text("utf-8"))
    current = json.loads(json.dumps(simnet.json_schema()))
    assert published == current, "run: simnet schema > docs/scenario.schema.json"
