"""Where each column's features lie in an encoded row. No later row moves them.

A layout that grows has only features that some learned row has needed, in their order of arrival.
One of fixed width must keep some spare:

    the columns' own features | reserves | gap flags

A column that begins with a gap is laid out as a number. If its first value is a category or a
time, that feature stays 0 and the column moves into the next free reserve.
"""

from collections.abc import Sequence

from kforward._table.columns import FeatureKind, Input, Number, feature_count
from kforward._table.schema import Schema

# Beyond this, columns share flags: a wide table of numbers must not become twice as wide.
MOST_FLAGS = 16


class Layout:
    def __init__(self, schema: Schema) -> None:
        self._reserves, self._vacated = list[int](), dict[int, str]()
        self.places: list[list[int]]  # Of each input's features.
        self.flags: dict[int, int]  # From an input to the feature that is 1 in its gaps.
        self.kinds: tuple[FeatureKind, ...]
        self._as_grown(schema) if schema.grows else self._with_spares(schema)

    def _as_grown(self, schema: Schema) -> None:
        """A feature's owner is the number of its input, plus the count of inputs for a gap flag."""
        inputs, count = schema.inputs, len(schema.inputs)
        self.owners = schema.owners or [n for n, c in enumerate(inputs) for _ in c.features()]
        places: list[list[int]] = [[] for _ in range(2 * count)]
        for place, owner in enumerate(self.owners):
            places[owner].append(place)
        self.places = places[:count]
        self.flags = {n: flag[0] for n, flag in enumerate(places[count:]) if flag}
        self.kinds = tuple(inputs[n].feature_kind if n < count else "gap" for n in self.owners)

    def _with_spares(self, schema: Schema) -> None:
        inputs, names, kinds = schema.inputs, [c.name for c in schema.inputs], list[FeatureKind]()

        def take(kind: FeatureKind, count: int = 1) -> list[int]:
            kinds.extend([kind] * count)
            return [*range(len(kinds) - count, len(kinds))]

        counts = [*map(feature_count, inputs)]
        self.places = [
            take("number") if column.name in schema.moved else take(column.feature_kind, count)
            for column, count in zip(inputs, counts, strict=True)
        ]
        self._reserves = take("indicator", schema.reserves * schema.reserve_width)
        for reserve, name in enumerate(schema.moved):
            n = names.index(name)
            self._vacated[self.places[n][0]] = name
            self.places[n] = self._reserves[reserve * schema.reserve_width :][: counts[n]]
        flagged = [
            n
            for n, column in enumerate(inputs)
            if column.name in schema.moved or (isinstance(column, Number) and column.flagged)
        ]
        flags = take("gap", min(len(flagged), MOST_FLAGS))
        self.flags = {n: flags[k % MOST_FLAGS] for k, n in enumerate(flagged)}
        self.kinds = tuple(kinds)

    def features(self, inputs: Sequence[Input]) -> list[str]:
        """Their names. A spare one's changes when a category takes it."""
        names = {place: f"(spare {n + 1})" for n, place in enumerate(self._reserves)}
        for column, places in zip(inputs, self.places, strict=True):
            names.update(zip(places, column.features(), strict=True))
        for flag in {*self.flags.values()}:
            owners = [inputs[n].name for n, place in self.flags.items() if place == flag]
            names[flag] = f"{' or '.join(owners)} (gap)"
        return [name for _, name in sorted((names | self._vacated).items())]
