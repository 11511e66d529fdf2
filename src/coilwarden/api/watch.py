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
from functools import partial
from pathlib import Path
from typing import IO, Any

from filelock import Timeout

from coilwarden.api.compile_apart import compiling_apart
from coilwarden.api.outputs import check_outputs
from coilwarden.api.warm_up import warm_up
from coilwarden.base.errors import InputError
from coilwarden.base.files import STANDARD_OUTPUT
from coilwarden.base.wording import counted, parse_duration_s
from coilwarden.engine.exclusions import Exclusions
from coilwarden.incidents.formats import choose_format
from coilwarden.models.file import located
from coilwarden.sensor import reserve
from coilwarden.sensor.database import LOCK_ENDING, sensor_lock
from coilwarden.sensor.delivery import FileSink, Sender, Sink, finish_delivery
from coilwarden.sensor.feed import Feed, InterfaceFeed
from coilwarden.sensor.health import Health
from coilwarden.sensor.judging import Judging
from coilwarden.sensor.learning import LiveLearner, baseline_to_learn
from coilwarden.sensor.loop import Requests, Sensor, Settings
from coilwarden.sensor.notify import notify_sinks
from coilwarden.sensor.setup import Setup
from coilwarden.sensor.store import Store
from coilwarden.sensor.syslog import SyslogSink
from coilwarden.sensor.writer import StoreWriter
from coilwarden.tables.sources import as_list
from coilwarden.traffic.hits import parse_severity
from coilwarden.wire.services import Ports, port_settings

log = logging.getLogger("coilwarden")
DEFAULT_STORE = Path("coilwarden.db")
STORE_PATIENCE_S = 0.25  # with another program's lock; past that, packets matter more
_STORE_ENDINGS = ("", "-wal", "-shm", "-journal", ".token", LOCK_ENDING, reserve.ENDING)


def watch(
    interface: str | None = None,
    model: Any = None,
    *,
    stream: IO[bytes] | None = None,
    filter: str | None = None,
    store: str | Path | None = None,
    alerts: str | Path | None = None,
    syslog: str | Sequence[str] = (),
    notify: str | Sequence[str] = (),
    notify_file: str | Path | None = None,
    notify_severity: str | None = None,
    digest: str | float = "30s",
    format: str | None = None,
    min_severity: str = "medium",
    allow: str | Path | None = None,
    rules: str | Path | None = None,
    tags: str | Path | None = None,
    port: Ports = None,
    learn_for: str | float | None = None,
    exclude: str | Sequence[str] = (),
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
    store = store or (None if stream else DEFAULT_STORE)
    form = choose_format(format, alerts)
    settings = Settings(
        least_level=parse_severity(min_severity, "--min-severity"),
        silence_s=parse_duration_s(silence, "--silence"),
        keep_s=parse_duration_s(keep, "--keep"),
    )
    heartbeat_s = parse_duration_s(heartbeat, "--heartbeat")
    receivers = [SyslogSink(url, form) for url in as_list(syslog)]
    notified_level = parse_severity(notify_severity or min_severity, "--notify-severity")
    models = [] if model is None else [located(each) for each in as_list(model)]
    models = [Path(each) if isinstance(each, str) else each for each in models]
    learned = Path(store or DEFAULT_STORE).with_suffix(".model")
    live_learner = _start_learning(models, learn_for, learned, port, as_list(exclude))
    to_learn = live_learner.path if live_learner else None
    inputs = [stream, allow, rules, tags, token_file, notify_file, *(file for each in receivers for file in each.files)]
    inputs += [each for each in models if each != to_learn]
    check_outputs([*_store_files(store), alerts, to_learn], inputs)
    notified = notify_sinks(as_list(notify), notify_file, notified_level, parse_duration_s(digest, "--digest"))
    requests = Requests(stop or threading.Event())
    with ExitStack() as stack:
        stack.enter_context(_signals(requests))
        listener = _listener(stack, listen, token_file)
        writer = _open_store(stack, store)
        ports = [*port_settings(port), *(live_learner.learner.ports if live_learner else ())]
        with compiling_apart():
            sensor = Sensor(
                Judging(partial(Setup.read, models, tags, ports, allow, rules), live_learner, writer), settings
            )
            for name, cause in sensor.monitor.check_set.declined.items():
                log.warning("Cannot judge traffic with %s. %s", name, cause)
            warm_up(flows=any(check.dialect for check in sensor.monitor.check_set.checks))
        sinks: list[Sink] = [*receivers, *notified, FileSink(None, form)]
        if alerts and Path(alerts) != STANDARD_OUTPUT:
            sinks.append(FileSink(Path(alerts), form))
        if listener:
            _serve(stack, writer.store.path, listener)
        if stream:
            feed = Feed(stream, "standard input" if interface else "a stream")
        else:
            feed = InterfaceFeed(str(interface), filter)
        stack.callback(feed.stop)
        sensor.senders += [Sender(writer, sink) for sink in {each.name: each for each in sinks}.values()]
        for sender in sensor.senders:
            sender.start(heartbeat_s, lambda: sensor.health.totals)
        kept = f"Incidents are kept in {store}." if store else "Give --store to keep the incidents."
        log.info("Watching %s. %s", feed.name, kept)
        if test_alert:
            requests.test.set()
        try:
            sensor.run(feed, requests)
        finally:
            finish_delivery(sensor.senders, writer, requests.stop, is_kept=bool(store))
        if writer.waiting_incidents:
            unstored = f"{counted(writer.waiting_incidents, 'incident')} could not be stored"
            if writer.is_reserved:
                unstored += f" yet. The next start stores them from {store}{reserve.ENDING}, and sends what is owed"
            raise InputError(f"{unstored}. {writer.trouble}")
        if live_learner and live_learner.trouble:
            raise InputError(live_learner.trouble)
    _sum_up(sensor)
    return sensor.health


def _sum_up(sensor: Sensor) -> None:
    totals = sensor.health.totals
    packets = counted(totals["packets"], "packet")
    alerts = counted(totals["alerts"], "alert")
    log.info("Read %s, dropped %s, and sent %s.", packets, f"{totals['dropped']:,}", alerts)
    monitor = sensor.monitor
    for cause, count in (monitor.tap.counters() + monitor.counters() + monitor.incident_log.allow.silenced).items():
        log.info("  %s: %s", cause, f"{count:,}")


def dashboard(
    store: str | Path,
    *,
    listen: str | int = "8502",
    token_file: str | Path | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Serve a store until a signal comes or `stop` is set. A sensor may be writing to it meanwhile."""
    requests = Requests(stop or threading.Event())
    with ExitStack() as stack:
        stack.enter_context(_signals(requests))
        _serve(stack, Path(store), _listener(stack, listen, token_file))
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

    listener = open_listener(listen, token_file)
    stack.enter_context(listener.socket)
    return listener


def _serve(stack: ExitStack, path: Path, listener: Any) -> None:
    from coilwarden.dashboard.app import dashboard_app
    from coilwarden.dashboard.serving import serving

    store = Store(path)
    stack.callback(store.close)
    guard, query = listener.guard(path)
    url = stack.enter_context(serving(dashboard_app(store, guard), listener.socket))
    log.info("The dashboard is at %s%s", url, query)


def _start_learning(
    models: list[Any], learn_for: str | float | None, fallback: Path, port: Ports, exclude: list[str]
) -> LiveLearner | None:
    """What learns, if anything is left to learn. Its baseline is added to `models`."""
    exclusions = Exclusions.parse(exclude)
    # Only warnings, because a configuration file may share this option with `learn`.
    if exclusions.windows_us:
        log.warning("watch --exclude leaves out addresses, and no times. To leave out a time, stop the sensor for it.")
    if learn_for is None:
        if exclusions.hosts:
            log.warning("--exclude keeps hosts out of --learn-for. To silence a host, use --allow.")
        return None
    duration_s = parse_duration_s(learn_for, "--learn-for")
    path, is_finished = baseline_to_learn(models, fallback)
    if path not in models:
        models.append(path)
    if is_finished:
        log.info("%s is a finished baseline, so nothing is learned. To learn anew, name another file with -m.", path)
        return None
    return LiveLearner(path, duration_s, port_settings(port), Exclusions(hosts=exclusions.hosts))


def _store_files(store: str | Path | None) -> list[str]:
    """SQLite keeps files of its own beside the store, wherever a link to it leads."""
    if not store:
        return []
    real = Path(store).resolve() if Path(store).is_symlink() else store
    return [f"{real}{ending}" for ending in _STORE_ENDINGS]


def _open_store(stack: ExitStack, path: str | Path | None) -> StoreWriter:
    is_kept = bool(path)
    if not path:
        folder = tempfile.TemporaryDirectory(prefix="coilwarden-", ignore_cleanup_errors=True)
        path = Path(stack.enter_context(folder), "store.db")
    store = Store(path, create=True)
    stack.callback(store.close)
    try:
        stack.enter_context(sensor_lock(store.path))
    except Timeout:
        raise InputError(f"Another sensor is writing to {path}. Give each its own --store.") from None
    store.set_patience(STORE_PATIENCE_S)
    if not is_kept:
        return StoreWriter(store)
    room = reserve.Reserve(store.path)
    stack.callback(room.close)
    return StoreWriter(store, room)
