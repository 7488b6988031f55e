"""Exports `plugin.Plugin` as `wit/aggregate.wit` describes."""

from typing import Self

from wit_world import exports
from wit_world.exports import aggregate as wit
from wit_world.imports import types

import interface
from millrace import Saved
from plugin import Plugin


class Aggregate(exports.Aggregate):
    def describe(self) -> types.Description:
        return interface.describe(Plugin)

    def declare(self) -> wit.Signature:
        parameters, gives = list(map(interface.lower_type, Plugin.parameters)), interface.lower_type(Plugin.gives)
        retracts = hasattr(Plugin, "retract")
        return wit.Signature(parameters, gives, Plugin.needs_time, retracts, f"python {Plugin.state_version}")


class Reducer(wit.Reducer):
    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin

    @classmethod
    def open(cls, settings: interface.Settings) -> Self:
        with interface.Reporting():
            return cls(Plugin(interface.lift_options(settings)))

    def merged(self, groups: wit.Groups) -> list[Saved]:
        states: dict[int, Saved] = {}
        for owner, state in zip(groups.owners, map(interface.thaw, interface.unpack(groups.states)), strict=True):
            states[owner] = self.plugin.merge(states[owner], state) if owner in states else state
        return [states[group] if group in states else self.plugin.start() for group in range(groups.count)]

    def update(self, groups: wit.Groups, rows: list[wit.Rows]) -> types.Packed:
        with interface.Reporting():
            states = self.merged(groups)
            for batch in rows:
                lifted = interface.lift_rows(batch.table, len(batch.owners), [], Plugin.parameters)
                fold = getattr(self.plugin, "retract" if batch.are_retracted else "add")
                for owner, row in zip(batch.owners, lifted, strict=True):
                    states[owner] = fold(states[owner], row)
            return interface.pack(list(map(interface.freeze, states)))

    def results(self, groups: wit.Groups) -> types.Column:
        with interface.Reporting():
            return interface.lower_column(list(map(self.plugin.result, self.merged(groups))))

    def migrate(self, form: str, states: types.Packed) -> types.Packed:
        with interface.Reporting():
            if not form.startswith("python "):
                raise ValueError("its state was saved by a plugin in another language")
            version, saved = int(form.removeprefix("python ")), map(interface.thaw, interface.unpack(states))
            return interface.pack([interface.freeze(self.plugin.migrate(version, state)) for state in saved])
