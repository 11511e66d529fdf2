"""What a run read, skipped and repaired."""

from collections import Counter
from dataclasses import dataclass, field
from typing import SupportsInt

from coilwarden.base.arrays import Array
from coilwarden.base.wording import counted

MIN_HABIT_ROWS = 3


@dataclass
class Tally:
    rows: int = 0
    files: int = 0
    file_starts: list[int] = field(default_factory=list)  # the first row of each table
    unit: str = "row"
    remarks: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)  # a sentence for each input that was lost whole
    devices: dict[int, list[str]] = field(default_factory=dict)  # the cells behind each device hash
    notes: Counter[str] = field(default_factory=Counter)
    habits: dict[str, Array] = field(default_factory=dict)  # of a flow meter: the rows that lack and that show each

    def note(self, cause: str, count: SupportsInt = 1) -> None:
        if count:
            self.notes[cause] += int(count)

    def add(self, other: "Tally") -> None:
        """Take in what another task read of the same inputs."""
        self.rows += other.rows
        self.notes.update(other.notes)
        self.remarks += other.remarks
        self.devices |= other.devices
        for habit, rows in other.habits.items():
            self.habits[habit] = self.habits.get(habit, 0) + rows

    def clear_habits(self) -> dict[str, bool]:
        """The habits that nearly all rows show, or nearly all lack."""
        clear = {
            habit: rows for habit, rows in self.habits.items() if rows.max() >= max(MIN_HABIT_ROWS, 4 * rows.min())
        }
        return {habit: bool(rows.argmax()) for habit, rows in clear.items()}

    def lines(self) -> list[str]:
        read = f"Read {counted(self.rows, self.unit)} from {counted(self.files, 'input')}."
        notes = (f"{cause}: {count:,}" for cause, count in self.notes.items())
        return [read, *(f"  {line}" for line in (*notes, *self.damage, *self.remarks))]
