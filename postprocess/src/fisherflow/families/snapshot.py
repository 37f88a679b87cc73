"""A member at one time."""

from collections.abc import Callable, Container, Mapping
from functools import cache
from typing import Any

from fisherflow.result import Member


class Snapshot:
    """A member's datasets at one time, by name, and its attributes. Each is read once, if used."""

    def __init__(
        self, names: Container[Any], read: Callable[[str], Any], attrs: Mapping[Any, Any]
    ) -> None:
        self._names, self._read, self.attrs = names, cache(read), attrs

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Any:
        return self._read(name)


def snapshot_of(member: Member, index: int) -> Snapshot:
    def read(name: str) -> Any:
        is_timed = member.datasets[name].dimensions[:1] == ("time",)
        return member.read(name, index if is_timed else ())[()]

    return Snapshot(member.datasets, read, member.attributes)
