"""Reading the manual."""

import re

from tests.support.tools import PROJECT


def page(name):
    return (PROJECT / "docs" / name).read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
