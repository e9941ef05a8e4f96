"""What every library and every group must get done, since in a total one can hide the others."""

from collections import defaultdict
from collections.abc import Iterable

from faults.history import Assigned, Commit, EndTransaction, Event, Result, Send
from faults.workload.remote import LIBRARIES
from faults.workload.topics import GROUPS

_SEND = "{} had no record acknowledged"
_TRANSACTION = "{} committed no transaction"
_OFFSET = "group {} committed no offset"
_ASSIGNMENT = "group {} was never given a partition"


class Progress:
    """Each client's events must come in their order."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._attempts: dict[str, list[str]] = defaultdict(list)
        self._succeeded_at: dict[str, int] = {}
        self._assigned: set[str] = set()
        for event in events:
            self.note(event)

    def note(self, event: Event) -> None:
        match event:
            case Send(acks="idempotent", transaction=None):
                self._attempts[event.id].append(_SEND.format(_library(event)))
            case Commit():
                self._attempts[event.transaction or event.id].append(_OFFSET.format(event.group))
            case EndTransaction(commit=True):
                self._attempts[event.id].append(_TRANSACTION.format(_library(event)))
            case EndTransaction():
                self._attempts.pop(event.id, None)
            case Assigned() if event.partitions:
                self._assigned.add(event.group)
            case Result():
                attempts = self._attempts.pop(event.id, [])
                if event.outcome == "ok":
                    self._succeeded_at.update(dict.fromkeys(attempts, event.at))

    def lacking(self, since: int) -> list[str]:
        """What has not succeeded after that time. An assignment lasts, so any counts."""
        due = [what.format(library.name) for library in LIBRARIES for what in (_SEND, _TRANSACTION)]
        due += map(_OFFSET.format, GROUPS)
        lacking = [what for what in due if self._succeeded_at.get(what, since) <= since]
        return lacking + [_ASSIGNMENT.format(it) for it in GROUPS if it not in self._assigned]


def _library(event: Event) -> str | None:
    return next((it.name for it in LIBRARIES if event.client.startswith(f"{it.name}-")), None)
