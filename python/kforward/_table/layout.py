"""Where each column's features lie in an encoded row. No later row moves them.

    the columns' own features | reserves | gap flags | the slots that categories have added

A column that begins with a gap is laid out as a number. If its first value is a category or a
time, that feature stays 0 and the column moves into the next free reserve.
"""

from kforward._table.columns import Category, FeatureKind, Number
from kforward._table.schema import Schema

# Beyond this, columns share flags: a wide table of numbers must not become twice as wide.
MOST_FLAGS = 16


class Layout:
    def __init__(self, schema: Schema) -> None:
        inputs, kinds = schema.inputs, list[FeatureKind]()
        self.names = tuple(column.name for column in inputs)
        self.time = None if schema.time is None else self.names.index(schema.time)
        # What a dict may have as keys.
        self.known_names = {column.name for column in schema.columns} | ({schema.target} - {None})

        def take(kind: FeatureKind, count: int = 1) -> list[int]:
            kinds.extend([kind] * count)
            return [*range(len(kinds) - count, len(kinds))]

        counts = [len(c.features()) - (c.added if isinstance(c, Category) else 0) for c in inputs]
        self.places = [
            take("number") if column.name in schema.moved else take(column.feature_kind, count)
            for column, count in zip(inputs, counts, strict=True)
        ]
        self._reserves = take("indicator", schema.reserves * schema.reserve_width)
        self._vacated = {}
        for reserve, name in enumerate(schema.moved):
            n = self.names.index(name)
            self._vacated[self.places[n][0]] = name
            self.places[n] = self._reserves[reserve * schema.reserve_width :][: counts[n]]
        flagged = [
            n
            for n, column in enumerate(inputs)
            if column.name in schema.moved or (isinstance(column, Number) and column.flagged)
        ]
        flags = take("gap", min(len(flagged), MOST_FLAGS))
        self.flags = {n: flags[k % MOST_FLAGS] for k, n in enumerate(flagged)}
        for name in schema.added_slots:
            self.places[self.names.index(name)] += take("indicator")
        self.kinds, self.width = tuple(kinds), len(kinds)

    def features(self, schema: Schema) -> list[str]:
        """Their names, for a schema that has this layout."""
        names = {place: f"(spare {n + 1})" for n, place in enumerate(self._reserves)}
        for column, places in zip(inputs := schema.inputs, self.places, strict=True):
            names.update(zip(places, column.features(), strict=True))
        for flag in {*self.flags.values()}:
            owners = [inputs[n].name for n, place in self.flags.items() if place == flag]
            names[flag] = f"{' or '.join(owners)} (gap)"
        return [name for _, name in sorted((names | self._vacated).items())]
