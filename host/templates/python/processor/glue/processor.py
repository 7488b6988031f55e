"""Exports `plugin.Plugin` as `wit/processor.wit` describes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

from wit_world import exports
from wit_world.exports import processor as wit
from wit_world.imports import types

import interface
import millrace
from keys import END, Keys
from plugin import Plugin

PLUGIN: type[Any] = Plugin
"""It is a `Processor` or a `KeyedProcessor`, whose methods differ."""
SAVED_AT_ONCE = 1 << 20
IS_KEYED = issubclass(PLUGIN, millrace.KeyedProcessor)
READ_TYPES = [field.type for field in PLUGIN.reads]
WRITES: Sequence[millrace.Field] = PLUGIN.adds if PLUGIN.emits is None else PLUGIN.emits


class Processor(exports.Processor):
    def describe(self) -> types.Description:
        return interface.describe(PLUGIN)

    def plan(self, settings: interface.Settings) -> wit.Needs:
        reads = types.Wanted(list(map(interface.lower_field, PLUGIN.reads)), all=False, may_lack=False)
        adds = [field.name for field in WRITES] if PLUGIN.emits is None else None
        return wit.Needs(reads, adds, IS_KEYED, IS_KEYED and bool(PLUGIN.in_time_order))


class Operator(wit.Operator):
    def __init__(self, options: millrace.Options, key_fields: list[int]) -> None:
        self.plugin = PLUGIN(options)
        self.key_fields = key_fields
        self.keys = Keys(self.plugin)
        self.watermark = -END - 1
        self.unsaved: Iterator[tuple[int, int | None, bytes]] | None = None

    @classmethod
    def open(cls, settings: interface.Settings, input: list[types.Field]) -> tuple[Self, list[types.Field]]:
        with interface.Reporting():
            key_fields = [index for index, field in enumerate(input) if field.use == types.FieldUse.KEY]
            return cls(interface.lift_options(settings), key_fields), list(map(interface.lower_field, WRITES))

    def output(self, results: interface.Results, times: list[int], woken: Iterable[Any]) -> wit.Output:
        """`times` are those of the input, and `woken` has what timers have given, each row with its time."""
        columns = results.columns()
        origins, times = results.origins, [times[origin] for origin in results.origins]
        if woken := list(woken):
            if PLUGIN.emits is None:
                raise ValueError("a timer has no row to extend; give the plugin `emits` in place of `adds`")
            columns = interface.lower_columns(results.rows + [row for _, row in woken], len(WRITES))
            origins, times = [], times + [time for time, _ in woken]
        table = types.Table([] if PLUGIN.emits is None else times, columns, [])
        return wit.Output(table, origins, results.problems, self.watermark, False)

    def process(self, input: wit.Input) -> wit.Output:
        with interface.Reporting():
            results, times = interface.Results(len(WRITES)), input.table.times
            woken: list[Any] = []
            for index, row in enumerate(interface.lift_rows(input.table, len(times), input.offsets, READ_TYPES)):
                read = millrace.Row(row.time, row.values[: len(PLUGIN.reads)])
                if IS_KEYED:
                    name = self.keys.find([row.values[field] for field in self.key_fields], input.groups[index])
                    if PLUGIN.in_time_order:
                        woken += self.keys.wake_key(name, times[index])
                try:
                    given = self.keys.process(name, read) if IS_KEYED else list(map(tuple, self.plugin.process(read)))
                except Exception as error:  # noqa: BLE001  # Whatever it is, only this row is bad.
                    results.reject(index, error)
                    continue
                results.rows += given
                results.origins += [index] * len(given)
            return self.output(results, times, woken)

    def advance(self, watermark: int) -> wit.Output:
        with interface.Reporting():
            self.watermark = watermark
            return self.output(interface.Results(len(WRITES)), [], self.keys.wake_all(watermark))

    def resume(self) -> wit.Output:
        raise NotImplementedError("every output is one piece")

    def save(self) -> list[wit.StatePiece]:
        with interface.Reporting():
            self.unsaved = self.unsaved or self.keys.save()
            pieces, size = [], 0
            while size < SAVED_AT_ONCE and (piece := next(self.unsaved, None)):
                pieces.append(wit.StatePiece(*piece))
                size += 32 + len(pieces[-1].data)
            if not pieces:
                self.unsaved = None
            return pieces

    def restore(self, pieces: list[wit.StatePiece]) -> None:
        with interface.Reporting():
            for piece in pieces:
                self.keys.restore(piece.group, piece.data)
