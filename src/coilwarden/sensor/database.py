"""The store's SQLite file: opening it, transactions, and what its errors mean."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from filelock import BaseFileLock, FileLock, Timeout

from coilwarden.base.errors import InputError
from coilwarden.base.files import PRIVATE
from coilwarden.sensor.schema import APPLICATION_ID, SCHEMA_VERSION, migrate

PATIENCE_S = 30  # with another program's lock
CLOSING_PATIENCE_S = 1
LOCK_ENDING = "-sensor"


class StoreError(InputError):
    pass


def sensor_lock(store: Path) -> BaseFileLock:
    """Held by the sensor that writes to it. Taking it raises Timeout at once if another has it."""
    return FileLock(f"{store.resolve()}{LOCK_ENDING}", timeout=0, mode=PRIVATE)


class _Connection(sqlite3.Connection):
    """Unlike its parent, it can be referred to weakly, so it still closes when its thread ends."""


class Database:
    """Any thread may use it: each gets a connection of its own."""

    def __init__(self, path: str | Path, create: bool) -> None:
        self.path = Path(path)
        self._local = threading.local()
        self._connections: WeakSet[_Connection] = WeakSet()
        if create and not self.path.is_file():  # it holds packets, so others may not read it
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, PRIVATE))
        elif not self.path.is_file():
            raise InputError(f"The store {path} does not exist.")
        ((application, version, tables),) = self._rows(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if application != APPLICATION_ID and (tables or not create):
            raise InputError(f"{path} is not a coilwarden store.")
        if version > SCHEMA_VERSION:
            raise InputError(
                f"{path} has schema version {version}, which is later than {SCHEMA_VERSION}. Upgrade coilwarden."
            )
        if not tables:
            with self._explaining() as database:
                database.execute("PRAGMA journal_mode = WAL")
        if version < SCHEMA_VERSION:
            with self._writing() as database:
                self._refuse_under_earlier_sensor(database)
                migrate(database)

    def _refuse_under_earlier_sensor(self, database: sqlite3.Connection) -> None:
        """It could store nothing more. One of this version takes the lock only after it has upgraded the store."""
        (version,) = database.execute("PRAGMA user_version").fetchone()
        try:
            with sensor_lock(self.path) if 0 < version < SCHEMA_VERSION else nullcontext():
                return
        except Timeout:
            raise InputError(
                f"A sensor of an earlier version is writing to {self.path}, which this version would upgrade. "
                "Stop that sensor first."
            ) from None

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(
            self.path, timeout=PATIENCE_S, isolation_level=None, check_same_thread=False, factory=_Connection
        )
        self._connections.add(database)
        database.execute("PRAGMA foreign_keys = ON")
        return database

    @contextmanager
    def _explaining(self) -> Iterator[sqlite3.Connection]:
        try:
            if not hasattr(self._local, "database"):
                self._local.database = self._connect()
            yield self._local.database
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name == "SQLITE_NOTADB":
                raise StoreError(f"{self.path} is not a coilwarden store.") from error
            if name == "SQLITE_FULL" or name.startswith("SQLITE_IOERR"):
                raise StoreError(
                    f"Cannot write {self.path}: the disk is full or failing. What is stored is whole. Free some space."
                ) from error
            raise StoreError(f"Cannot use the store {self.path}: {error}.") from error

    @contextmanager
    def _writing(self, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """Only what is durable waits for the disk."""
        with self._explaining() as database:
            database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with database:
                database.execute("BEGIN IMMEDIATE")
                yield database

    def _rows(self, query: str, *values: Any) -> list[Any]:
        with self._explaining() as database:
            try:
                return database.execute(query, values).fetchall()
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM") or self._has_log():
                    raise
            # Even reading needs a file beside the store, for which a full disk has no room. Nobody can write then.
            with closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?immutable=1", uri=True)) as unchanging:
                return unchanging.execute(query, values).fetchall()

    def _has_log(self) -> bool:
        log = Path(f"{self.path.resolve()}-wal")
        return log.exists() and log.stat().st_size > 0

    def _value(self, query: str, *values: Any) -> Any:
        return next((row[0] for row in self._rows(query, *values)), None)

    def set_patience(self, patience_s: float) -> None:
        """How long this thread waits for another program's lock."""
        self._rows(f"PRAGMA busy_timeout = {round(1000 * patience_s)}")

    def close(self) -> None:
        """Leave everything in the one file, even if another program has it open."""
        with suppress(StoreError):
            self.set_patience(CLOSING_PATIENCE_S)
            self._rows("PRAGMA wal_checkpoint(TRUNCATE)")
        for database in list(self._connections):
            database.close()
        self._local = threading.local()
