"""What the user is told besides results: refusals, and notes on how the file was read."""

from collections.abc import Sequence
from dataclasses import dataclass, field


class Refusal(ValueError):
    """Its message names the cause and the remedy, and is shown as it is."""


def shown(text: object) -> str:
    """A user's text, short, quoted, and free of control characters."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Sequence[object], most: int = 20) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(shown, texts[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass
class Notes:
    """One note for each kind of event, however often it happens."""

    _events: dict[str, tuple[int, str]] = field(default_factory=dict)

    def add(self, text: str) -> None:
        self._events.setdefault(text, (0, ""))

    def count(self, what: str, times: int, place: str) -> None:
        before, first = self._events.get(what, (0, place))
        self._events[what] = (before + times, first)

    def texts(self) -> list[str]:
        """Sorted, because two threads add them in no fixed order."""
        return [
            f"{what}: {times:,} ({'first ' * (times > 1)}at {first})." if times else what
            for what, (times, first) in sorted(self._events.items())
        ]
