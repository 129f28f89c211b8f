import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from csa.system.jsonlines import JsonLines, Oversized

OBJECTS = st.dictionaries(st.text(max_size=4), st.text(max_size=30), max_size=3)
LINES = st.one_of(OBJECTS.map(lambda data: json.dumps(data, ensure_ascii=False).encode()), st.binary(max_size=80))


@given(st.lists(LINES, max_size=8), st.lists(st.integers(0, 400), max_size=12))
def test_any_split_gives_the_same_items(lines, cuts):
    data = b"\n".join(lines)
    edges = [0, *sorted(cuts), len(data) + 400]
    split = JsonLines(limit=50)
    pieces = [item for start, end in pairwise(edges) for item in split.feed(data[start:end])]
    assert pieces == list(JsonLines(limit=50).feed(data))


def test_only_whole_objects_come_out():
    data = b'{"a": NaN}\r\n[1]\nprose\n' + b'{"long": "' + b"x" * 30 + b'"}\n{"b": "\xff"}\n{"cut": 1}'
    assert list(JsonLines(limit=20).feed(data)) == [{"a": None}, Oversized('{"long": "' + "x" * 10), {"b": "\ufffd"}]
