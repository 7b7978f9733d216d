"""The parties of an audit whose policy gives several VRFs one owner."""

from collections.abc import Mapping

from fabric.analysis.parties import Parties


class _Bits(dict[str, int]):
    def __init__(self, owners: Mapping[str, str]) -> None:
        super().__init__()
        self._owners = owners

    def __missing__(self, name: str) -> int:
        if (owner := self._owners.get(name, name)) == name:
            raise KeyError(name)
        return self[owner]


class OwnedParties(Parties):
    """A name that has an owner stands for that owner, so every plane judges the owner as one party."""

    def __init__(self, owners: Mapping[str, str]) -> None:
        self.owners = owners
        # The names as the devices have them.
        self.seen: set[str] = set()
        super().__init__(_Bits(owners))

    def add(self, name: str) -> int:
        """Return the bit of a name's owner, and give it one if it is new."""
        self.seen.add(name)
        return super().add(self.owners.get(name, name))
