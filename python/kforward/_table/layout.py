"""Where each column's features lie in an encoded row. No later row moves them.

    the columns' own features | rooms | gap flags

A column that begins with a gap is laid out as a number. If its first value is a category or a
time, that feature stays 0 and the column moves into the next free room.
"""

from kforward._table.columns import Calendar, FeatureKind, Number
from kforward._table.dates import CLOCK
from kforward._table.schema import Schema

# Beyond this, columns share flags: a wide table of numbers must not become twice as wide.
MOST_FLAGS = 16


class Layout:
    """An encoder shares it with those that follow, so its ``schema`` may be out of date."""

    def __init__(self, schema: Schema) -> None:
        self.schema, inputs, housed = schema, schema.inputs, schema.housed
        self.names = tuple(column.name for column in inputs)
        others = [column.name for column in schema.columns] + [schema.target] * bool(schema.target)
        self.keys = frozenset([*self.names, *others])  # What a dict may have.
        self.time = None if schema.time is None else self.names.index(schema.time)
        self.has_calendar = self.time is not None and isinstance(inputs[self.time], Calendar)
        self.mark = schema.habits.get("decimal", ".")
        kinds: list[FeatureKind] = []
        self.starts: list[int] = []
        flagged = []
        for n, column in enumerate(inputs):
            self.starts.append(len(kinds))
            if column.name in housed:
                kinds.append("number")
            else:
                kinds += [column.feature_kind()] * len(column.features())
            if column.name in housed or (isinstance(column, Number) and column.count is not None):
                flagged.append(n)
        self._first_room = len(kinds)
        self._homes = self.starts.copy()
        for n, column in enumerate(inputs):
            if column.name in housed:
                self.starts[n] = len(kinds) + housed.index(column.name) * schema.room_width
        kinds += ["indicator"] * (schema.rooms * schema.room_width)
        self._first_flag = len(kinds)
        self.flags = {n: len(kinds) + k % MOST_FLAGS for k, n in enumerate(flagged)}
        kinds += ["gap"] * min(len(flagged), MOST_FLAGS)
        self.kinds, self.width = tuple(kinds), len(kinds)
        self.stops = [s + len(c.features()) for s, c in zip(self.starts, inputs, strict=True)]

    def order_for(self, clock: bool) -> str | None:
        """Of day and month in text."""
        return CLOCK if clock else self.schema.habits.get("date_order")

    def features(self, schema: Schema) -> list[str]:
        """A spare feature gets its name when a value takes it."""
        names = [f"(spare {n + 1 - self._first_room})" for n in range(self.width)]
        for n, column in enumerate(inputs := schema.inputs):
            if self._homes[n] != self.starts[n]:
                names[self._homes[n]] = column.name
            names[self.starts[n] : self.stops[n]] = column.features()
        for flag in range(self._first_flag, self.width):
            owners = [inputs[n].name for n, place in self.flags.items() if place == flag]
            names[flag] = f"{' or '.join(owners)} (gap)"
        return names
