"""What Prometheus may read. No label identifies a patient or a scan."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

_REGISTRY = CollectorRegistry()
ProcessCollector(registry=_REGISTRY)

SCANS = Counter("diascreen_scans", "New results.", ["task", "status", "outcome"], registry=_REGISTRY)
SCREENING_SECONDS = Histogram("diascreen_screening_seconds", "Time to screen a scan.", registry=_REGISTRY)


def exposition(gauges: Mapping[str, float]) -> bytes:
    """The counters, and these fields of the device's status."""
    now = CollectorRegistry()
    for name, value in gauges.items():
        Gauge(f"diascreen_{name}", f"{name}, as in `edge-agent status`.", registry=now).set(value)
    return generate_latest(_REGISTRY) + generate_latest(now)
