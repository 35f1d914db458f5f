"""What the user is told about how a table was read, and how a user's own text is quoted."""

from collections.abc import Callable, Sequence

from kforward._base.errors import Part, Remedy, Setting


def shown(text: object) -> str:
    """A user's text, short, quoted, and free of control characters."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[object], most: int = 20) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(shown, texts[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Notes:
    """One note for each kind of event, however often it happens. ``word`` spells a setting."""

    def __init__(self, word: Callable[[Setting | Remedy], str] = str) -> None:
        self._word = word
        self._events: dict[str, tuple[int, str]] = {}

    def worded(self, *parts: Part) -> str:
        return "".join(part if isinstance(part, str) else self._word(part) for part in parts)

    def add(self, *parts: Part) -> None:
        self._events.setdefault(self.worded(*parts), (0, ""))

    def count(self, what: str, times: int, place: str) -> None:
        before, first = self._events.get(what, (0, place))
        self._events[what] = (before + times, first)

    def texts(self) -> list[str]:
        """Sorted, because two threads may add them in no fixed order."""
        return [
            f"{what}: {times:,} ({'first ' * (times > 1)}at {first})." if times else what
            for what, (times, first) in sorted(self._events.items())
        ]


def worded_delay(delay: int | str) -> str:
    return delay if isinstance(delay, str) else counted(delay, "row")
