"""Reads a pickle as data. Nothing that it names is imported or called.

Python's unpickler is not used even with harmless classes: a few bytes can make it allocate
gigabytes for its memo, or hash a tuple for hours. Here no container is ever hashed.
"""

import pickletools
import warnings
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

from flare.formats.policy_limits import MAX_PICKLE_STEPS
from flare.formats.refusal import RefusalError, damaged

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_LITERALS = frozenset(
    {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"}
    | {"STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"}
    | {"BYTEARRAY8", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}
)
_MAX_NAME = 200

STORED = "<stored>"
"""The name of a record that stands for data outside the pickle."""


@dataclass(eq=False, repr=False, slots=True)
class Record:
    """A class or function by its name or, with `arguments`, what calling it would have made."""

    name: str
    arguments: list[Any] = field(default_factory=list)
    state: Any = None
    entries: dict[str, Any] = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)

    @property
    def kind(self) -> str:
        """The name without its module."""
        return self.name.rpartition(".")[2]


class Pickles:
    """Reads any number of pickles under one limit. Tuples and sets become lists, keys text."""

    def __init__(self) -> None:
        self._steps = 0

    def read(self, stream: BytesIO) -> Any:
        """The next pickle in `stream`. Raises RefusalError."""
        machine = _Machine()
        try:
            with warnings.catch_warnings(action="ignore"):  # about escapes in text opcodes
                for opcode, argument, _ in pickletools.genops(stream):
                    self._steps += 1
                    if self._steps > MAX_PICKLE_STEPS:
                        raise RefusalError(
                            f"is too large: its pickle has more than {MAX_PICKLE_STEPS:,} steps. "
                            "Save the network's state_dict() alone, without a replay buffer."
                        )
                    machine.step(opcode.name, argument)
            return machine.stack.pop()
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            raise damaged("its pickle cannot be read") from error


def is_pickle(data: bytes) -> bool:
    return len(data) > 1 and data[0] == 0x80 and 2 <= data[1] <= 5


def fields_of(value: Any) -> dict[str, Any]:
    """A dictionary's entries, or an object's attributes."""
    if not isinstance(value, Record):
        return value if isinstance(value, dict) else {}
    return value.entries or (value.state if isinstance(value.state, dict) else {})


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._below: list[list[Any]] = []
        self._memo: dict[str, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        if opcode in _LITERALS:
            stack.append(argument)
        elif opcode in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[str(len(self._memo) if argument is None else argument)] = stack[-1]
        elif opcode in ("GET", "BINGET", "LONG_BINGET"):
            stack.append(self._memo[str(argument)])
        elif opcode == "MARK":
            self._below.append(stack)
            self.stack = []
        elif opcode in ("APPEND", "APPENDS", "ADDITEMS"):
            items = self._take(1) if opcode == "APPEND" else self._marked()
            target = self.stack[-1]
            list.extend(target.items if isinstance(target, Record) else target, items)
        elif opcode in ("SETITEM", "SETITEMS"):
            entries = _paired(self._take(2) if opcode == "SETITEM" else self._marked())
            target = self.stack[-1]
            dict.update(target.entries if isinstance(target, Record) else target, entries)
        elif opcode == "BUILD":
            state = stack.pop()
            if isinstance(stack[-1], Record):
                stack[-1].state = state
        elif opcode == "POP" and stack:
            stack.pop()
        elif opcode in ("POP", "POP_MARK"):
            self._marked()
        elif opcode not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"):
            value = self._make(opcode, argument)
            self.stack.append(value)

    def _make(self, opcode: str, argument: Any) -> Any:
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        if opcode in _TUPLE_SIZES:
            return self._take(_TUPLE_SIZES[opcode])
        match opcode:
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "EMPTY_DICT":
                return {}
            case "TUPLE" | "LIST" | "FROZENSET":
                return self._marked()
            case "DICT":
                return _paired(self._marked())
            case "DUP":
                return self.stack[-1]
            case "GLOBAL":
                return Record(argument[-_MAX_NAME:].replace(" ", "."))
            case "STACK_GLOBAL":
                return Record(".".join(_key(part) for part in self._take(2)))
            case "REDUCE" | "NEWOBJ":
                return _called(*self._take(2))
            case "NEWOBJ_EX":
                return _called(*self._take(3)[:2])
            case "BINPERSID":
                return _stored(self.stack.pop())
        raise ValueError(f"the opcode {opcode} has no place in a checkpoint")

    def _marked(self) -> list[Any]:
        items, self.stack = self.stack, self._below.pop()
        return items

    def _take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]


def _called(function: Any, arguments: Any) -> Record:
    if not isinstance(function, Record) or not isinstance(arguments, list):
        raise TypeError("a call needs a name and arguments")
    return Record(function.name, arguments)


def _stored(reference: Any) -> Record:
    match reference:
        case ["module", Record() as module_class, *_]:
            # Before torch 1.6, a module's class came with its source code.
            return module_class
        case list():
            return Record(STORED, reference)
    raise TypeError("not one of torch's references")


def _paired(flat: list[Any]) -> dict[str, Any]:
    return {_key(key): value for key, value in zip(flat[::2], flat[1::2], strict=True)}


def _key(key: Any) -> str:
    if isinstance(key, str):
        return key[-_MAX_NAME:]
    return str(key) if isinstance(key, int) and key.bit_length() < 64 else "key"
