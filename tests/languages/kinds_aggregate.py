from millrace import Aggregate, Row


class Plugin(Aggregate):
    """A sum in which each retraction leaves a thousand, to show that it was called."""

    name = "my-aggregate"
    summary = "Sums"
    gives = "float"

    def start(self) -> float:
        return 0

    def add(self, state: float, row: Row) -> float:
        return state + float(row.values[0])

    def retract(self, state: float, row: Row) -> float:
        return state - float(row.values[0]) + 1000

    def merge(self, state: float, other: float) -> float:
        return state + other

    def result(self, state: float) -> float:
        return float(state)
