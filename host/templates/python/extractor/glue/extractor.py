"""Exports `plugin.Plugin` as `wit/extractor.wit` describes."""

from typing import Self

from wit_world import exports
from wit_world.exports import extractor as wit
from wit_world.imports import types

import interface
from millrace import Framing
from plugin import Plugin


def lower_framing(framing: Framing) -> wit.Framing:
    match framing:
        case "lines":
            return wit.Framing_Lines()
        case "json-values":
            return wit.Framing_JsonValues()
        case int():
            return wit.Framing_FixedSize(framing)
        case _:
            return wit.Framing_LengthPrefixed(wit.LengthPrefix[interface.case_of(framing)])


class Extractor(exports.Extractor):
    def describe(self) -> types.Description:
        return interface.describe(Plugin)

    def reads_text(self) -> bool:
        return Plugin.framing in ("lines", "json-values")


class Parser(wit.Parser):
    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin

    @classmethod
    def open(cls, settings: interface.Settings, request: wit.Request) -> tuple[Self, wit.Layout]:
        with interface.Reporting():
            plugin = Plugin(interface.lift_options(settings))
            schema = [interface.lower_field(field) for field in plugin.fields]
            return cls(plugin), wit.Layout(schema, lower_framing(plugin.framing), 0, list(plugin.time_formats))

    def events_of(self, record: bytes) -> list[list[interface.Cell]]:
        events = [list(map(interface.lower_value, event)) for event in self.plugin.extract(record)]
        for event in events:
            if len(event) != len(self.plugin.fields):
                raise ValueError(f"an event has {len(event)} values for {len(self.plugin.fields)} fields")
        return events

    def extract(self, records: types.Packed) -> wit.Events:
        rows, origins, problems, skipped = [], [], [], 0
        for index, record in enumerate(interface.unpack(records)):
            try:
                events = self.events_of(record)
            except Exception as error:  # noqa: BLE001  # Whatever it is, only this record is bad.
                problems.append(types.Problem(index, interface.explain(error)))
                continue
            rows += events
            origins += [index] * len(events)
            skipped += not events
        columns = [interface.lower_column([row[field] for row in rows]) for field in range(len(self.plugin.fields))]
        return wit.Events(len(rows), columns, origins, problems, skipped, [])
