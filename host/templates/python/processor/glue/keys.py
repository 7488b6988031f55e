"""The states and timers of a keyed processor."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from heapq import heapify, heappop, heappush
from itertools import count

import interface
from millrace import Key, KeyedProcessor, Row, Value, show

END = 2**63 - 1
Woken = Iterator[tuple[int, Sequence[Value]]]
"""The rows that timers give, each with its time."""


def name_of(value: Value) -> Hashable:
    """As in the host, numbers of any kind are one key if they are written alike."""
    match value:
        case bool():
            # To Python, true is 1.
            return (value,)
        case Decimal() if Decimal(repr(float(value))) == value and value != int(value):
            return float(value)
        case list() | dict():
            return show(value)
        case _:
            return value


@dataclass
class Entry:
    key: Key
    group: int
    due: int | None = None
    """The key's timer, as it was last filed."""
    was_saved: bool = False
    has_changed: bool = True


class Keys:
    def __init__(self, plugin: KeyedProcessor) -> None:
        self.plugin = plugin
        self.entries: dict[Hashable, Entry] = {}
        # A heap, which may also hold timers that have since been moved.
        self.timers: list[tuple[int, int, Hashable]] = []
        self.ties = count()
        # The groups that a saved key has left.
        self.vacated: set[int] = set()

    def find(self, values: Sequence[Value], group: int) -> Hashable:
        """Adds a key if it is new, and returns its name. As in the host, empty text is null."""
        values = [None if value == "" else value for value in values]
        name = tuple(map(name_of, values))
        if name not in self.entries:
            self.entries[name] = Entry(Key(values), group)
        elif (entry := self.entries[name]).group != group:
            self.leave_group(entry)
            entry.group = group
        return name

    def leave_group(self, entry: Entry) -> None:
        if entry.was_saved:
            self.vacated.add(entry.group)

    def file(self, name: Hashable, keeps_empty: bool = False) -> None:
        """Takes note of what the plugin has done to a key."""
        entry = self.entries[name]
        due = None if entry.key.timer is None else (entry.key.timer - interface.EPOCH) // interface.MILLISECOND
        if due is not None and due != entry.due:
            heappush(self.timers, (due, next(self.ties), name))
        entry.due = due
        entry.has_changed = True
        if due is None and entry.key.state is None and not keeps_empty:
            self.leave_group(self.entries.pop(name))
        if len(self.timers) > 1024 + 2 * len(self.entries):
            self.timers = [(one.due, next(self.ties), of) for of, one in self.entries.items() if one.due is not None]
            heapify(self.timers)

    def process(self, name: Hashable, row: Row) -> list[tuple[Value, ...]]:
        try:
            return list(map(tuple, self.plugin.process(row, self.entries[name].key)))
        finally:
            self.file(name)

    def wake(self, entry: Entry, due: int) -> Woken:
        entry.key.timer = entry.due = None
        return ((due, tuple(row)) for row in self.plugin.wake(interface.lift_time(due, []), entry.key))

    def wake_key(self, name: Hashable, before: int) -> Woken:
        entry = self.entries[name]
        while entry.due is not None and entry.due < before:
            yield from self.wake(entry, entry.due)
            self.file(name, keeps_empty=True)

    def wake_all(self, before: int) -> Woken:
        while self.timers and self.timers[0][0] < before:
            due, _, name = heappop(self.timers)
            if (entry := self.entries.get(name)) and entry.due == due:
                yield from self.wake(entry, due)
                if before == END:
                    entry.key.timer = None
                self.file(name)

    def save(self) -> Iterator[tuple[int, int | None, bytes]]:
        """Each group that has changed, with its earliest timer."""
        changed = self.vacated | {entry.group for entry in self.entries.values() if entry.has_changed}
        self.vacated = set()
        groups: dict[int, list[Entry]] = {group: [] for group in changed}
        for entry in self.entries.values():
            if entry.group in groups:
                groups[entry.group].append(entry)
                entry.was_saved, entry.has_changed = True, False
        for group, entries in groups.items():
            keys = [(entry.key.values, entry.key.state, entry.key.timer) for entry in entries]
            timer = min((entry.due for entry in entries if entry.due is not None), default=None)
            yield group, timer, interface.freeze((self.plugin.state_version, keys)) if keys else b""

    def restore(self, group: int, piece: bytes) -> None:
        version, keys = interface.thaw(piece)
        is_current = version == self.plugin.state_version
        for values, state, timer in keys:
            name = self.find(values, group)
            entry = self.entries[name]
            entry.key.state = state if is_current else self.plugin.migrate(version, state)
            entry.key.timer = timer
            entry.was_saved = True
            self.file(name)
            entry.has_changed = not is_current
