"""The report in Prometheus's format. Labels contain only ids: no title, no text."""

from collections.abc import Callable, Iterator
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from eventsift_backend.json_types import Json


def _read_from_last_round(read_value: Callable[[Json], float]) -> Callable[[Json], float | None]:
    return lambda project: next((read_value(r) for r in reversed(project["versions"]) if not r["consolidation"]), None)


_GAUGES: dict[str, tuple[str, Callable[[Json], float | None]]] = {
    "error": ("1 while the project has an error", lambda p: bool(p["now"]["error"])),
    "busy": ("1 while a worker reconciles the project", lambda p: bool(p["now"]["activity"])),
    "labelled_tasks": ("Tasks with a usable annotation", lambda p: p["now"]["labelled"]),
    "unlabelled_tasks": ("Tasks that nobody has submitted or skipped", lambda p: p["now"]["unlabelled"]),
    "queued_tasks": ("Tasks left in the published queue", lambda p: p["now"]["queue_left"]),
    "waiting_changes": ("Changed tasks that no round has seen", lambda p: p["now"]["waiting_changes"]),
    "last_round_seconds": ("Duration of the last round", _read_from_last_round(lambda entry: entry["seconds"])),
    "last_round_timestamp_seconds": (
        "When the last round ended",
        _read_from_last_round(lambda entry: datetime.fromisoformat(entry["finished_at"]).timestamp()),
    ),
}


class _ReportCollector(Collector):
    def __init__(self, report: Json) -> None:
        self._report = report

    def collect(self) -> Iterator[Metric]:
        projects = {str(project["id"]): project for project in self._report["projects"] if project["connected"]}
        yield GaugeMetricFamily("eventsift_problems", "Errors of workers, Redis or disk", len(self._report["problems"]))
        if self._report["workers"] is not None:
            yield GaugeMetricFamily(
                "eventsift_workers", "Running `eventsift worker` processes", self._report["workers"]
            )
        for name, (description, read_value) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"eventsift_{name}", description, labels=["project"])
            for project_id, project in projects.items():
                if (value := read_value(project)) is not None:
                    gauge.add_metric([project_id], value)
            yield gauge
        rounds = CounterMetricFamily("eventsift_rounds", "Finished rounds", labels=["project"])
        scores = GaugeMetricFamily("eventsift_held_out_f1", "F1 of the serving model", labels=["project", "measure"])
        for project_id, project in projects.items():
            rounds.add_metric([project_id], len(project["versions"]))
            for measure, estimate in project["model"]["estimates"].items() if project["model"] else ():
                if estimate["low"] is not None:
                    scores.add_metric([project_id, measure], estimate["value"])
        yield from (rounds, scores)


def render_metrics(report: Json) -> bytes:
    return generate_latest(_ReportCollector(report))
