"""Making other people's text safe and short enough to show."""

# Controls, and the invisible characters that reorder a line, could disguise a command that someone is asked to approve.
_UNSAFE = (*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029, *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE}
_ESCAPES_IN_BLOCK = {code: escape for code, escape in _ESCAPES.items() if chr(code) not in "\n\t"}


def one_line(text: str) -> str:
    return encodable(text.translate(_ESCAPES))


def harmless(text: str) -> str:
    return encodable(text.replace("\r\n", "\n").translate(_ESCAPES_IN_BLOCK))


def encodable(text: str) -> str:
    """Spells out lone surrogates, which come from file names that are not UTF-8 and from broken JSON."""
    return text.encode(errors="backslashreplace").decode()


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 3, 0)] + "..."


def first_line(text: str, limit: int = 100) -> str:
    return clip(text.strip().partition("\n")[0].strip(), limit)


def clip_all(value: object, limit: int, depth: int = 8) -> object:
    """JSON data with each text cut to `limit` characters, and each collection to 50 entries."""
    if isinstance(value, str):
        return clip(value, limit)
    if isinstance(value, list):
        return [clip_all(item, limit, depth - 1) for item in value[:50]] if depth else "..."
    if isinstance(value, dict):
        return {key: clip_all(value[key], limit, depth - 1) for key in list(value)[:50]} if depth else "..."
    return value


def is_nested_past(data: object, limit: int) -> bool:
    level = [data]
    for _ in range(limit + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: list[str], total: int | None = None, limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    rest = (len(names) if total is None else total) - len(names[:limit])
    return ", ".join(clip(name, 120) for name in names[:limit]) + (f" and {rest} more" if rest else "")
