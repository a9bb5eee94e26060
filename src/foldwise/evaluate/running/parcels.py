"""Work as two parcels: the data, which is packed once for all its batches, and the batch."""

import weakref
from typing import Any

from attrs import frozen

from foldwise.evaluate.running.shipping import Parcel, pack
from foldwise.evaluate.running.work import Work

# The token that each piece of data was sent under. The pickle itself is not kept.
_TOKENS: weakref.WeakKeyDictionary[Any, tuple[str, bool]] = weakref.WeakKeyDictionary()


@frozen(eq=False)
class Parcels:
    work: Work
    token: str
    batch: Parcel
    _packed: list[bytes]

    @classmethod
    def of(cls, work: Work, inner_workers: Any, *, only_pure: bool = False) -> Parcels:
        batch = pack(work.batch(inner_workers), work.batch_name, only_pure=only_pure)
        known = _TOKENS.get(work.data)
        if known and known[1] == only_pure:
            return cls(work, known[0], batch, [])
        data = pack(work.data, work.data_name, only_pure=only_pure)
        _TOKENS[work.data] = data.token, only_pure
        return cls(work, data.token, batch, [data.content])

    def data(self) -> bytes:
        if not self._packed:
            self._packed.append(pack(self.work.data, self.work.data_name).content)
        return self._packed[0]

    def drop_data(self) -> None:
        """Every worker has it, so the memory is better spent on fitting."""
        self._packed.clear()
