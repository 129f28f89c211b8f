"""Making other people's text safe and short enough to show."""

# Control characters, and the invisible ones that reorder a line, could disguise a command that is put up for approval.
_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029)
_DIRECTIONS = (0x061C, 0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in (*_CONTROLS, *_DIRECTIONS)}
_ESCAPES_IN_BLOCK = {code: escape for code, escape in _ESCAPES.items() if chr(code) not in "\n\t"}
_MAX_ENTRIES = 50


def one_line(text: str) -> str:
    """The text with every control character spelt out, newlines included."""
    return encodable(text.translate(_ESCAPES))


def harmless(text: str) -> str:
    """The text with its control characters spelt out, but for newlines and tabs."""
    return encodable(text.replace("\r\n", "\n").translate(_ESCAPES_IN_BLOCK))


def encodable(text: str) -> str:
    """Spells out lone surrogates, which come from file names that are not UTF-8 and from broken JSON."""
    return text.encode(errors="backslashreplace").decode()


def clip(text: str, limit: int) -> str:
    """The text, cut to `limit` characters with dots to show it."""
    if len(text) <= limit:
        return text
    return text[: max(limit - 3, 0)] + "..."


def last_lines(text: str, limit: int) -> str:
    """The end of the text, in `limit` characters, from the start of a line if one fits."""
    text = text.strip()
    if len(text) <= limit:
        return text
    end = text[-limit:]
    return end.partition("\n")[2] or end


def first_line(text: str, limit: int = 100) -> str:
    return clip(text.strip().partition("\n")[0].strip(), limit)


def clip_all(value: object, limit: int, depth: int = 8) -> object:
    """JSON data with each text cut to `limit` characters, and each collection to 50 entries."""
    if isinstance(value, str):
        return clip(value, limit)
    if isinstance(value, list | dict) and not depth:
        return "..."
    if isinstance(value, list):
        return [clip_all(item, limit, depth - 1) for item in value[:_MAX_ENTRIES]]
    if isinstance(value, dict):
        return {key: clip_all(value[key], limit, depth - 1) for key in list(value)[:_MAX_ENTRIES]}
    return value


def is_nested_past(data: object, limit: int) -> bool:
    """Whether JSON data has more than `limit` collections one inside another. It does without recursion."""
    level = [data]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            if isinstance(container, dict):
                level += container.values()
            else:
                level += container
    return True


def count(number: int, noun: str) -> str:
    """Such as `1 file` or `2 files`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}s"


def some(names: list[str], total: int | None = None, limit: int = 5) -> str:
    """The first few names, and how many more there are. `total` is for a list that has been cut already."""
    if total is None:
        total = len(names)
    shown = [clip(name, 120) for name in names[:limit]]
    text = ", ".join(shown)
    if rest := total - len(shown):
        text += f" and {rest} more"
    return text
