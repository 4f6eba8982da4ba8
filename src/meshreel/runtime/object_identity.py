"""An identity for a user's model that declares none. It lasts as long as the object does and nobody changes it.

All that the object holds is recorded after each picture, with the variables that its code names. If that differs before
the next picture, someone has set an attribute or loaded a LoRA, and it counts as another model.
"""

import functools
import inspect
import logging
import secrets
import weakref
import zlib
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

# An object that holds more values than this cannot be vouched for.
MOST_VALUES = 1_000_000
# A tensor is known by its version and by this many of its values, since writing to `.data` leaves the version.
SAMPLES = 32

type Place = tuple[Hashable, ...]  # the way to a value
type State = dict[Place, tuple[type, object]]

_watches: dict[int, "Watch"] = {}  # by the id of a living object


class Watch:
    def __init__(self) -> None:
        self._token = ""
        self._state: State | None = None
        self._records: set[Place] = set()  # counters and lists that the model changes itself, such as its log

    @staticmethod
    def of(model: object) -> "Watch":
        watch = _watches.get(id(model))
        if watch is None:
            watch = Watch()
            with suppress(TypeError):  # without weak references, nothing tells when its id passes to another
                weakref.finalize(model, _watches.pop, id(model), None)
                _watches[id(model)] = watch
        return watch

    def identity(self, model: object) -> str:
        state = _state_of(model, self._records)
        if state is None or state != self._state:
            self._token = secrets.token_hex(16)
        self._state = state
        return self._token

    def after_drawing(self, model: object) -> None:
        before, after = self._state or {}, _state_of(model, self._records)
        records = {
            place
            for place, (kind, mark) in (after or {}).items()
            if kind in (int, list, deque) and before.get(place, (None,))[0] is kind and before[place][1] != mark
        }
        self._records |= records
        self._state = _state_of(model, self._records) if records else after


def _state_of(model: object, skipped: set[Place]) -> State | None:
    classes = type(model).__mro__[:-1]
    modules = {kind.__module__ for kind in classes} | {getattr(getattr(model, "generate", None), "__module__", "")}
    waiting: deque[tuple[Place, Any]] = deque([((), model)])
    waiting += [((kind.__qualname__, name), value) for kind in classes for name, value in vars(kind).items()]
    state: State = {}
    seen: dict[int, object] = {}
    while waiting:
        place, value = waiting.popleft()
        if place in skipped:
            continue
        state[place] = type(value), _mark(value)
        if len(state) > MOST_VALUES:
            return None
        if id(value) not in seen:
            seen[id(value)] = value
            waiting += [((*place, name), part) for name, part in _parts(value, modules.__contains__)]
    return state


def _mark(value: Any) -> object:
    """Differs when the value does, but for its parts."""
    match value:
        case None | str() | bytes() | int():
            return value
        case float() | np.generic():
            return repr(value)
        case np.ndarray():
            return value.shape, zlib.crc32(value.tobytes())
        case torch.Tensor():
            with suppress(RuntimeError):  # its weights may be offloaded or packed
                samples = value.detach().flatten()[:: value.numel() // SAMPLES + 1].tolist()
                return value.shape, value.is_inference() or value._version, repr(samples)
        case list() | tuple() | deque() | dict():
            return len(value)
        case set():
            return frozenset(value)
        case FunctionType():
            return value.__code__
    return id(value)


def _parts(value: Any, is_own_module: Callable[[str], bool]) -> Iterable[tuple[Hashable, Any]]:
    match value:
        case None | str() | int() | float() | type() | ModuleType() | logging.Logger() | torch.Tensor():
            return ()
        case list() | tuple() | deque():
            return list(enumerate(value))
        case dict():
            return list(value.items())
        case MethodType():
            return [("self", value.__self__), ("function", value.__func__)]
        case functools.partial():
            return enumerate([value.func, value.args, value.keywords])
        case property():
            return [("getter", value.fget)]
        case FunctionType():
            with suppress(ValueError):  # a variable that has no value yet
                named = inspect.getclosurevars(value)
                own = named.globals if is_own_module(value.__module__) else {}
                return [*named.nonlocals.items(), *own.items(), (0, value.__defaults__), (1, value.__kwdefaults__)]
            return ()
    slots = [
        name
        for kind in type(value).__mro__
        for name, member in vars(kind).items()
        if inspect.ismemberdescriptor(member)
    ]
    return [*getattr(value, "__dict__", {}).items(), *((name, getattr(value, name, None)) for name in slots)]
