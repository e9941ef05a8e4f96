"""What one run is to do. All but the timing of real processes follows from this."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

REASSIGN = "reassign"
"""The one fault that is no episode: it goes on beside all the others."""

REPLICAS = 3


@dataclass(frozen=True)
class Plan:
    broker: str
    seed: int
    seconds: float
    """Times `pace`. No episode begins later, except to give each fault of `only` its turn."""
    only: list[str]

    @classmethod
    def read(cls, directory: Path) -> Self:
        return cls(**json.loads((directory / "plan.json").read_text()))

    def write(self, directory: Path) -> None:
        (directory / "plan.json").write_text(json.dumps(asdict(self)))

    @property
    def is_synced(self) -> bool:
        """Whether the topics have `flush.messages=1`."""
        return "power-loss-all" in self.only or self.seed % 2 == 1

    @property
    def reassigns(self) -> bool:
        return REASSIGN in self.only if self.only else self.seed % 3 != 0

    @property
    def shards(self) -> int:
        return 1 + self.seed // 2 % 2

    @property
    def pace(self) -> int:
        """How many times longer everything lasts. A JVM is slow to start and to be missed."""
        return 3 if self.broker == "kafka" else 1

    def __str__(self) -> str:
        nodes = f"{REPLICAS + self.reassigns} nodes of {self.broker}"
        return f"seed {self.seed}: {nodes}{', flush.messages=1' if self.is_synced else ''}"
