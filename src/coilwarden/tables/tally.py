"""What a run read, skipped and repaired."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    rows: int = 0
    files: int = 0
    notes: Counter[str] = field(default_factory=Counter)

    def note(self, cause: str, count: int | float = 1) -> None:
        if count:
            self.notes[cause] += int(count)

    def lines(self) -> list[str]:
        read = f"Read {self.rows:,} row{'s' * (self.rows != 1)} from {self.files} input{'s' * (self.files != 1)}."
        return [read, *(f"  {cause}: {count:,}" for cause, count in self.notes.items())]
