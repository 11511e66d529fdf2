"""How a sensor is doing. It goes through the store, so a dashboard in another process sees the same."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from coilwarden.base.wording import duration_text
from coilwarden.engine.coverage import Coverage
from coilwarden.sensor.clocks import Reading

STALE_S = 15


@dataclass(frozen=True)
class Health:
    source: str
    updated_s: float
    running: bool = True
    silent_s: float | None = None  # set once the silence is too long
    packets: int = 0
    packets_per_s: float = 0.0
    last_packet_s: float = 0.0
    connections: int = 0
    backlog_bytes: int = 0
    learning_left_s: float | None = None
    learning_s: float | None = None  # in all
    messages: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    evicted: dict[str, int] = field(default_factory=dict)
    alerts: dict[str, int] = field(default_factory=dict)
    silenced: dict[str, int] = field(default_factory=dict)
    sink_errors: dict[str, int] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)
    version: str = ""
    coverage: Coverage = field(default_factory=Coverage)
    reading: Reading | None = None  # of the clocks, when it was updated
    is_live: bool = False  # and not a replay
    capture_trouble: str = ""  # while the capture program cannot be started again

    @property
    def age_s(self) -> float:
        return abs(time.time() - self.updated_s)  # the clock may have stepped back since a sensor died

    @property
    def totals(self) -> dict[str, int]:
        return {"packets": self.packets, "dropped": sum(self.dropped.values()), "alerts": sum(self.alerts.values())}


def trouble_of(health: Health | None) -> str | None:
    """Why the sensor is not watching, if it is not."""
    if not health or not health.running:
        return "Capture has stopped"
    if health.age_s > STALE_S:
        return f"Capture has stopped: no word from the sensor for {duration_text(health.age_s)}"
    if health.capture_trouble:
        return f"Capture has stopped: {health.capture_trouble}"
    return None if health.silent_s is None else f"No packet on {health.source} for {duration_text(health.silent_s)}"


def metrics_text(health: Health | None) -> bytes:
    from prometheus_client import generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    class Collector:
        def collect(self) -> Iterator[Any]:
            yield GaugeMetricFamily(
                "coilwarden_up", "Whether packets are being captured.", float(not trouble_of(health))
            )
            if not health:
                return
            yield CounterMetricFamily("coilwarden_packets", "Packets read.", health.packets)
            yield CounterMetricFamily(
                "coilwarden_alerts_suppressed", "Records that the allow-list silenced.", sum(health.silenced.values())
            )
            for name, text, value in (
                ("flows_active", "Connections being followed.", health.connections),
                ("backlog_bytes", "Captured bytes that wait to be read.", health.backlog_bytes),
                ("last_packet_timestamp_seconds", "The time of the last packet.", health.last_packet_s),
                ("blind_spots", "Services of devices whose content is not judged.", len(health.coverage.blind_spots)),
                ("tap_faults", "Such as a short snap length, or one direction only.", len(health.coverage.tap_faults)),
                ("learning_remaining_seconds", "Until the baseline is finished.", health.learning_left_s or 0),
            ):
                yield GaugeMetricFamily(f"coilwarden_{name}", text, value)
            for name, text, label, counts in (
                ("messages", "Industrial messages decoded.", "protocol", health.messages),
                ("packets_dropped", "Packets that went unchecked.", "reason", health.dropped),
                ("flows_evicted", "Entries pushed out of a full table.", "table", health.evicted),
                ("alerts", "Alerts raised.", "severity", health.alerts),
                ("sink_errors", "Failed attempts to deliver.", "sink", health.sink_errors),
                ("build_info", "", "version", {health.version: 1}),
            ):
                kind = GaugeMetricFamily if name.endswith("_info") else CounterMetricFamily
                family = kind(f"coilwarden_{name}", text or "The running version.", labels=[label])
                for key, count in counts.items():
                    family.add_metric([key], count)
                yield family

    return generate_latest(Collector())
