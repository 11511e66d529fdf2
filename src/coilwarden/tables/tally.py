"""What a run read, skipped and repaired."""

from collections import Counter
from dataclasses import dataclass, field
from typing import SupportsInt

from coilwarden.records.batch import Array

MIN_HABIT_ROWS = 3


@dataclass
class Tally:
    rows: int = 0
    files: int = 0
    notes: Counter[str] = field(default_factory=Counter)
    habits: dict[str, Array] = field(default_factory=dict)  # of a flow meter: the rows that lack and that show each

    def note(self, cause: str, count: SupportsInt = 1) -> None:
        if count:
            self.notes[cause] += int(count)

    def clear_habits(self) -> dict[str, bool]:
        """The habits that nearly all rows show, or nearly all lack."""
        clear = {
            habit: rows for habit, rows in self.habits.items() if rows.max() >= max(MIN_HABIT_ROWS, 4 * rows.min())
        }
        return {habit: bool(rows.argmax()) for habit, rows in clear.items()}

    def lines(self) -> list[str]:
        read = f"Read {self.rows:,} row{'s' * (self.rows != 1)} from {self.files} input{'s' * (self.files != 1)}."
        return [read, *(f"  {cause}: {count:,}" for cause, count in self.notes.items())]
