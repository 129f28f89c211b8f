"""Typed records that check themselves when read from JSON.

`dataclasses` and `typing` take longer to import than `status` takes to run, hence this small stand-in.
A subclass that is read from JSON needs real annotations, so its module must not postpone them.
"""

from enum import Enum
from types import GenericAlias, NoneType, UnionType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar

    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform():
        return lambda cls: cls


class TextEnum(str, Enum):
    """An enumeration whose members print, compare and serialise as their text."""

    def __str__(self) -> str:
        return str.__str__(self)

    def __repr__(self) -> str:
        return str.__repr__(self)


# Later releases add members to these, and their records have to stay readable.
_OPEN_WORDS = ("Reason",)


class MalformedRecord(ValueError):
    """JSON that does not have the shape of the record it should hold."""


class Field:
    """Stands in a record for a field's default, so that a subclass can say more about the field."""

    name: str
    type: "Any"

    def __init__(self, default: object) -> None:
        self.default = default


@dataclass_transform()
class Record:
    """A class whose annotated names are its fields, with their defaults, as in a dataclass."""

    if TYPE_CHECKING:
        _types: ClassVar[dict[str, Any]]
        fields: ClassVar[list[Field]]
    _types = {}

    def __init_subclass__(cls) -> None:
        cls._types = {}
        for base in cls.__bases__:
            cls._types.update(getattr(base, "_types", {}))
        cls._types.update(cls.__annotations__)
        cls.fields = []
        for name, kind in cls.__annotations__.items():
            field = vars(cls).get(name)
            if isinstance(field, Field):
                field.name, field.type = name, kind
                cls.fields.append(field)
                setattr(cls, name, field.default)

    def __init__(self, *args: object, **values: object) -> None:
        for name, value in zip(self._types, args, strict=False):
            if name in values:
                raise TypeError(f"{type(self).__name__} got two values for the field {name}")
            values[name] = value
        if len(args) > len(self._types) or not values.keys() <= self._types.keys():
            raise TypeError(f"{type(self).__name__} takes the fields {', '.join(self._types)}")
        for name in self._types:
            if name in values:
                value = values[name]
            elif hasattr(type(self), name):
                value = getattr(type(self), name)
                if isinstance(value, list | dict | Record):
                    value = value.copy()
            else:
                raise TypeError(f"{type(self).__name__} needs the field {name}")
            setattr(self, name, value)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    def copy(self, **changes: object) -> "Self":
        return type(self)(**{**vars(self), **changes})

    def to_json(self) -> "dict[str, Any]":
        return {name: _encode(value) for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, data: object) -> "Self":
        """Reads a record. Unknown keys are skipped and missing ones take their default, so records can gain fields."""
        if not isinstance(data, dict):
            raise MalformedRecord(f"expected an object, found {_name(data)}")
        values = {}
        for name, kind in cls._types.items():
            if name in data:
                try:
                    values[name] = decode(kind, data[name])
                except ValueError as error:
                    raise MalformedRecord(f"{name}: {error}") from None
            elif not hasattr(cls, name):
                raise MalformedRecord(f"{name} is missing")
        return cls(**values)


def _encode(value: object) -> object:
    """A field's value as JSON data."""
    # Records sit at most one collection deep. Anything deeper is somebody's JSON, which may be nested without end.
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return _plain(value)


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return value.to_json()
    return value


def decode(kind: "Any", value: "Any") -> object:
    """JSON data as a value of the type `kind`. The only unions that it knows are those of one type and None."""
    if kind is object or type(value) is kind or (kind is float and type(value) is int):
        return value
    if isinstance(kind, UnionType):
        if value is None:
            return None
        (present,) = set(kind.__args__) - {NoneType}
        return decode(present, value)
    if isinstance(kind, GenericAlias):
        if kind.__origin__ is list and isinstance(value, list):
            return [decode(kind.__args__[0], item) for item in value]
        if kind.__origin__ is dict and isinstance(value, dict):
            return {key: decode(kind.__args__[1], item) for key, item in value.items()}
    elif issubclass(kind, Record):
        return kind.from_json(value)
    elif issubclass(kind, TextEnum):
        if value not in list(kind):
            if kind.__name__ in _OPEN_WORDS and isinstance(value, str):
                return _unknown_word(kind, value)
            raise MalformedRecord(f"{value!r} is not one of {', '.join(kind)}")
        return kind(value)
    raise MalformedRecord(f"expected {kind.__name__}, found {_name(value)}")


def _unknown_word(kind: "type[TextEnum]", text: str) -> TextEnum:
    """Passes for a member of the enumeration, without joining it."""
    word = str.__new__(kind, text)
    word._name_ = word._value_ = text
    return word


def _name(value: object) -> str:
    if value is None:
        return "null"
    return type(value).__name__
