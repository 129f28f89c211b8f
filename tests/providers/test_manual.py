"""docs/providers.md says what the code does."""

import re

import pytest

from csa.providers import json_schema, load_provider
from csa.types.options import PROVIDERS
from tests.support.tools import PROJECT

PAGE = (PROJECT / "docs/providers.md").read_text()


def column(provider):
    table = PAGE.partition("## Capabilities")[2].partition("\n## ")[0]
    header, _, *rows = (re.split(r" *\| *", line)[1:-1] for line in table.splitlines() if line.startswith("|"))
    index = [cell.split()[0] for cell in header].index(provider)
    return {row[0].strip("`"): row[index] for row in rows}


@pytest.mark.parametrize("name", PROVIDERS)
def test_the_matrix_matches_the_declared_capabilities(name):
    provider = load_provider(name)
    declared = {key: {True: "yes", False: "no"}.get(value, value) for key, value in vars(provider.capabilities).items()}
    versions = {
        "Oldest version": ".".join(map(str, provider.oldest_version)),
        "Tested": provider.tested_version or "never",
    }
    assert column(name) == {**declared, **versions}
    assert (
        provider.tested_version is None
        or f"@{provider.tested_version}" in (PROJECT / "tests/install-tools").read_text()
    )


def test_every_enforced_keyword_is_listed():
    keywords = (
        *json_schema.LIMITS,
        *json_schema.ONE_SCHEMA,
        *json_schema.LISTS_OF_SCHEMAS,
        *json_schema.MAPS_OF_SCHEMAS,
    )
    assert set(keywords) <= set(re.findall(r"[$\w]+", PAGE))
