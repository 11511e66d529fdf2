"""`watch` and `dashboard`: setting a sensor up, and taking it down."""

from __future__ import annotations

import logging
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from coilwarden.api.outputs import check_outputs
from coilwarden.api.warm_up import warm_up
from coilwarden.assets.tags import Tags
from coilwarden.base.errors import InputError
from coilwarden.base.files import PRIVATE, STANDARD_OUTPUT
from coilwarden.base.wording import counted, parse_duration_s
from coilwarden.engine.check_set import CheckSet
from coilwarden.incidents.allow import Allowance, read_allowances
from coilwarden.incidents.formats import choose_format
from coilwarden.models.file import located, open_model
from coilwarden.sensor.delivery import FileSink, Sender, Sink
from coilwarden.sensor.feed import Feed, InterfaceFeed
from coilwarden.sensor.health import Health
from coilwarden.sensor.learning import LiveLearner, baseline_to_learn
from coilwarden.sensor.loop import Requests, Sensor
from coilwarden.sensor.store import Store
from coilwarden.sensor.syslog import SyslogSink
from coilwarden.tables.sources import as_list
from coilwarden.traffic.hits import parse_severity
from coilwarden.wire.services import Ports, port_settings

log = logging.getLogger("coilwarden")
DEFAULT_STORE = Path("coilwarden.db")
FLUSH_S = 8
_LOCK_ENDING = "-sensor"
_STORE_ENDINGS = ("", "-wal", "-shm", "-journal", _LOCK_ENDING)


def watch(
    interface: str | None = None,
    model: Any = None,
    *,
    stream: IO[bytes] | None = None,
    filter: str | None = None,
    store: str | Path | None = None,
    alerts: str | Path | None = None,
    syslog: str | Sequence[str] = (),
    format: str | None = None,
    min_severity: str = "medium",
    allow: str | Path | None = None,
    tags: str | Path | None = None,
    port: Ports = None,
    learn_for: str | float | None = None,
    listen: str | int | None = None,
    token_file: str | Path | None = None,
    silence: str | float = "60s",
    heartbeat: str | float = "5m",
    keep: str | float = "365d",
    test_alert: bool = False,
    stop: threading.Event | None = None,
) -> Health:
    """Watch an interface, standard input ("-") or a `stream` until it ends, a signal comes, or `stop` is set."""
    if (interface is None) == (stream is None):
        raise InputError("Give an interface with -i, or - for a capture on standard input.")
    stream = sys.stdin.buffer if interface == "-" else stream
    if stream and filter:
        raise InputError("--filter is for an interface. Give it to the program that makes the stream.")
    given = [] if model is None else [located(each) for each in as_list(model)]
    store = store or (None if stream else DEFAULT_STORE)
    form, least = choose_format(format, alerts), parse_severity(min_severity, "--min-severity")
    silence_s, heartbeat_s, keep_s = map(
        parse_duration_s, (silence, heartbeat, keep), ("--silence", "--heartbeat", "--keep")
    )
    receivers = [SyslogSink(url) for url in as_list(syslog)]
    sinks: list[Sink] = [*receivers]
    learned = Path(store or DEFAULT_STORE).with_suffix(".model")
    live_learner, given = _start_learning(given, learn_for, learned, port)
    to_learn = live_learner.path if live_learner else None
    inputs = [stream, allow, tags, token_file, *(file for receiver in receivers for file in receiver.files)]
    inputs += [each for each in given if each != to_learn]
    check_outputs([*_store_files(store), alerts, to_learn], inputs)
    requests = Requests(stop or threading.Event(), threading.Event(), threading.Event())
    with ExitStack() as stack:
        stack.enter_context(_signals(requests))
        listener = _listener(stack, listen, token_file)

        def setup() -> tuple[CheckSet, list[Allowance]]:
            models = [
                open_model(each)
                for each in given
                if not (live_learner and each == live_learner.path and not live_learner.finished)
            ]
            return CheckSet(
                models,
                Tags.read(tags),
                [*port_settings(port), *(live_learner.learner.ports if live_learner else ())],
            ), read_allowances(allow)

        opened = _open_store(stack, store)
        sensor = Sensor(setup, live_learner, opened, least, silence_s, keep_s)
        for name, cause in sensor.monitor.check_set.declined.items():
            log.warning("Cannot judge traffic with %s. %s", name, cause)
        warm_up(flows=any(check.dialect for check in sensor.monitor.check_set.checks))
        sinks += [FileSink(None), *([FileSink(Path(alerts))] if alerts and Path(alerts) != STANDARD_OUTPUT else [])]

        def counts() -> dict[str, int]:
            return {
                "packets": sensor.health.packets,
                "dropped": sum(sensor.health.dropped.values()),
                "alerts": sum(sensor.health.alerts.values()),
            }

        sensor.senders += [
            Sender(opened, sink, form, heartbeat_s, counts) for sink in {each.name: each for each in sinks}.values()
        ]
        stack.callback(_flush, sensor.senders, store)
        feed = (
            Feed(stream, "standard input" if interface else "a stream")
            if stream
            else InterfaceFeed(str(interface), filter)
        )
        stack.callback(feed.stop)
        if listener:
            _serve(stack, opened, listener)
        log.info(
            "Watching %s. %s",
            feed.name,
            f"Incidents are kept in {store}." if store else "Give --store to keep the incidents.",
        )
        if test_alert:
            requests.test.set()
        sensor.run(feed, requests)
    log.info(
        "Read %s, dropped %s, and sent %s.",
        counted(sensor.health.packets, "packet"),
        f"{counts()['dropped']:,}",
        counted(counts()["alerts"], "alert"),
    )
    for cause, count in (
        sensor.monitor.tap.counters() + sensor.monitor.counters() + sensor.monitor.incident_log.allow.silenced
    ).items():
        log.info("  %s: %s", cause, f"{count:,}")
    return sensor.health


def dashboard(
    store: str | Path,
    *,
    listen: str | int = "8502",
    token_file: str | Path | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Serve a store until a signal comes or `stop` is set. A sensor may be writing to it meanwhile."""
    requests = Requests(stop or threading.Event(), threading.Event(), threading.Event())
    with ExitStack() as stack:
        stack.enter_context(_signals(requests))
        opened = Store(store)
        stack.callback(opened.close)
        _serve(stack, opened, _listener(stack, listen, token_file))
        while not requests.stop.is_set():
            time.sleep(0.1)


@contextmanager
def _signals(requests: Requests) -> Iterator[None]:
    by_name = {"SIGTERM": requests.stop, "SIGINT": requests.stop, "SIGHUP": requests.reload, "SIGUSR1": requests.test}
    # Windows has only the first two.
    events = {getattr(signal, name): event for name, event in by_name.items() if hasattr(signal, name)}
    wanted = events if threading.current_thread() is threading.main_thread() else {}
    usual = {number: signal.signal(number, lambda number, _: events[number].set()) for number in wanted}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _listener(stack: ExitStack, listen: str | int | None, token_file: str | Path | None) -> Any:
    if listen is None:
        return None
    from coilwarden.dashboard.serving import open_listener

    listener, guard = open_listener(listen, token_file)
    return stack.enter_context(listener), guard


def _serve(stack: ExitStack, store: Store, listener: Any) -> None:
    from coilwarden.dashboard.app import dashboard_app
    from coilwarden.dashboard.serving import serving

    log.info("The dashboard is at %s", stack.enter_context(serving(dashboard_app(store, listener[1]), listener[0])))


def _start_learning(
    given: list[Any], learn_for: str | float | None, fallback: Path, port: Ports
) -> tuple[LiveLearner | None, list[Any]]:
    """What learns, if anything is left to learn; and all the models, with the one that it makes."""
    given = [Path(each) if isinstance(each, str) else each for each in given]
    if learn_for is None:
        return None, given
    duration_s, (path, finished) = parse_duration_s(learn_for, "--learn-for"), baseline_to_learn(given, fallback)
    if finished:
        log.info("%s is a finished baseline, so nothing is learned. To learn anew, name another file with -m.", path)
    return None if finished else LiveLearner(path, duration_s, port_settings(port)), given + [path] * (
        path not in given
    )


def _store_files(store: str | Path | None) -> list[str]:
    """SQLite keeps files of its own beside the store, wherever a link to it leads."""
    if not store:
        return []
    real = Path(store).resolve() if Path(store).is_symlink() else store
    return [f"{real}{ending}" for ending in _STORE_ENDINGS]


def _open_store(stack: ExitStack, path: str | Path | None) -> Store:
    if not path:
        folder = tempfile.TemporaryDirectory(prefix="coilwarden-", ignore_cleanup_errors=True)
        path = Path(stack.enter_context(folder), "store.db")
    store = Store(path, create=True)
    stack.callback(store.close)
    try:
        stack.enter_context(FileLock(f"{Path(path).resolve()}{_LOCK_ENDING}", timeout=0, mode=PRIVATE))
    except Timeout:
        raise InputError(f"Another sensor is writing to {path}. Give each its own --store.") from None
    return store


def _flush(senders: list[Sender], store: str | Path | None) -> None:
    deadline_s = time.monotonic() + FLUSH_S
    for sender in senders:
        sender.finish()
    for sender in senders:
        if owed := sender.wait(deadline_s):
            fate = (
                "They are sent at the next start." if store else "With --store, they would be sent at the next start."
            )
            log.warning("%s has not got %s. %s", sender.sink.name, counted(owed, "alert"), fate)
