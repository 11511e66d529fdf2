"""The store's format, as the migrations that lead to it. A new store goes through them all.

A release's migration is never edited. Bodies are JSON, with fields by name, so a new field needs only a default.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable

from coilwarden.sensor.searching import LIST_ADDRESSES, note_devices

APPLICATION_ID = 0x434F494C


def _run(database: sqlite3.Connection, script: str) -> None:
    """One statement at a time, because `executescript` would end the transaction."""
    for statement in script.split(";"):
        database.execute(statement)


def _create(database: sqlite3.Connection) -> None:
    script = f"""
    CREATE TABLE incidents (
        id TEXT PRIMARY KEY, level INTEGER, last_us INTEGER, count INTEGER, state TEXT, stored_s REAL, sentence TEXT,
        words TEXT
    );
    CREATE INDEX by_time ON incidents (last_us, level, state);
    CREATE TABLE bodies (id TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, body TEXT);
    CREATE TABLE evidence (id TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, pcap BLOB);
    CREATE TABLE outbox (number INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT);
    CREATE TABLE delivered (sink TEXT PRIMARY KEY, number INTEGER);
    CREATE TABLE allowances (number INTEGER PRIMARY KEY AUTOINCREMENT, incident TEXT, body TEXT);
    CREATE TABLE facts (name TEXT PRIMARY KEY, body TEXT);
    PRAGMA application_id = {APPLICATION_ID}
    """
    _run(database, script)


def _add_events(database: sqlite3.Connection) -> None:
    """An older incident gets one event, from its heading. The allow-list entries that it offered were too wide."""
    script = """
    CREATE TABLE events (
        incident TEXT REFERENCES incidents ON DELETE CASCADE, id TEXT, body TEXT, memory TEXT, pcap BLOB,
        UNIQUE (incident, id)
    );
    INSERT INTO events (incident, id, body, pcap) SELECT
        id, id,
        json_set(body, '$.target', CASE json_array_length(body, '$.targets')
            WHEN 1 THEN json_extract(body, '$.targets[0]') END),
        pcap
    FROM bodies LEFT JOIN evidence USING (id);
    DROP TABLE evidence;
    UPDATE bodies SET body = json_set(body, '$.lead', id);
    ALTER TABLE bodies ADD COLUMN memory TEXT;
    ALTER TABLE allowances ADD COLUMN event TEXT;
    CREATE TABLE changes (
        number INTEGER PRIMARY KEY AUTOINCREMENT, asked_s REAL, incident TEXT, events TEXT, undoes INTEGER, state TEXT,
        outcome TEXT, kept TEXT
    );
    ALTER TABLE outbox ADD COLUMN level INTEGER;
    UPDATE outbox SET level = CASE json_extract(body, '$.severity')
        WHEN 'low' THEN 0 WHEN 'medium' THEN 1 WHEN 'high' THEN 2 ELSE 3 END
    """
    _run(database, script)


def _add_history(database: sqlite3.Connection) -> None:
    """With the tags that were edited, and the indexes that keep the dashboard's pages quick."""
    script = """
    CREATE TABLE history (
        number INTEGER PRIMARY KEY AUTOINCREMENT, time_s REAL, who TEXT, action TEXT, incident TEXT, detail TEXT
    );
    CREATE INDEX history_by_incident ON history (incident);
    CREATE TABLE tags (key TEXT PRIMARY KEY, body TEXT);
    ALTER TABLE incidents ADD COLUMN news INTEGER DEFAULT 0;
    CREATE INDEX by_state ON incidents (state, level, last_us);
    CREATE TABLE involved (
        incident TEXT REFERENCES incidents ON DELETE CASCADE, device TEXT, address BLOB, PRIMARY KEY (incident, device)
    ) WITHOUT ROWID;
    CREATE INDEX by_device ON involved (device);
    CREATE INDEX by_address ON involved (address);
    CREATE INDEX by_target ON events (json_extract(body, '$.target'), json_extract(body, '$.kind'))
    """
    _run(database, script)
    for identity, body in database.execute("SELECT id, body FROM bodies"):
        heading = json.loads(body)
        note_devices(database, identity, [heading.get("source"), *heading.get("targets", ())])


def _to_version_2(database: sqlite3.Connection) -> None:
    _add_events(database)
    _add_history(database)


def _add_addresses(database: sqlite3.Connection) -> None:
    """With each incident's start, and the coverage of earlier runs, for reports on a period."""
    script = f"""
    ALTER TABLE incidents ADD COLUMN first_us INTEGER;
    ALTER TABLE incidents ADD COLUMN addresses TEXT;
    UPDATE incidents SET first_us = (SELECT json_extract(body, '$.first_us') FROM bodies WHERE id = incidents.id);
    DROP INDEX by_address;
    CREATE TABLE runs (first_us INTEGER, last_us INTEGER, coverage TEXT, UNIQUE (first_us, last_us));
    {LIST_ADDRESSES}
    """
    _run(database, script)


MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {
    1: _create,
    2: _to_version_2,
    3: _add_addresses,
}  # by the version that each makes
SCHEMA_VERSION = max(MIGRATIONS)


def migrate(database: sqlite3.Connection) -> None:
    """Inside a transaction, so that a store is never left between two versions."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    for later in range(version + 1, SCHEMA_VERSION + 1):
        MIGRATIONS[later](database)
        database.execute(f"PRAGMA user_version = {later}")
