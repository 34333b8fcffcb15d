"""Parallel, resumable execution of simulated runs."""

import json
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from pathlib import Path

from filelock import FileLock, Timeout

from eventsift.errors import EventsiftError
from eventsift.simulation.curves import CurvePoint
from eventsift.simulation.run import (
    ALL_DATA,
    CONSOLIDATION_KEY,
    SimulationConfig,
    SimulationRun,
    normalize_strategy_name,
    read_run_file,
)
from eventsift.training.schedule import CONSOLIDATION_MINUTES
from eventsift.utils.atomic_write import check_directory_replaceable, write_file_atomically
from eventsift.utils.process_setup import configure_torch_runtime, exit_with_parent
from eventsift.utils.progress import ProgressCallback

_SETTINGS_FILENAME = "simulation.json"


def run_simulation(
    config: SimulationConfig,
    strategies: Sequence[str],
    seed_count: int,
    round_count: int,
    directory: Path,
    job_count: int = 1,
    all_data: bool = False,
    progress: ProgressCallback | None = None,
) -> list[CurvePoint]:
    """Run `strategies` with `seed_count` seeds to `round_count` rounds, and return all points stored in `directory`.

    A second call resumes after the last completed round. `all_data` adds one model trained on the whole pool.
    `job_count` > 1 uses subprocesses. Raise EventsiftError if `directory` is locked or has a different `config`.
    """
    names, runs_directory = list(dict.fromkeys(map(normalize_strategy_name, strategies))), directory / "runs"
    round_count = min(round_count, -(-len(config.pool) // config.batch_size))
    runs = [SimulationRun(config, runs_directory, ALL_DATA, 0, 1)] if all_data else []
    runs += [SimulationRun(config, runs_directory, name, s, round_count) for name in names for s in range(seed_count)]
    _prepare_directory(directory, config)

    def report_progress() -> None:
        if progress:
            progress(sum(run.count_completed_rounds() for run in runs), sum(run.round_count for run in runs))

    try:
        with FileLock(runs_directory / "simulation.lock", timeout=0):
            pending_runs = [run for run in runs if run.count_completed_rounds() < run.round_count]
            report_progress()
            if (worker_count := min(job_count, len(pending_runs))) > 1:
                _run_in_parallel(pending_runs, worker_count, report_progress)
            else:
                for run in pending_runs:
                    run.run_remaining_rounds(report_progress)
            for run in runs:
                run.delete_first_model()
    except Timeout:
        raise EventsiftError(f"Another simulation has locked {directory}. Wait, or use another directory.") from None
    return [point for path in sorted(runs_directory.glob("*.json")) for point in read_run_file(path)[1]]


def get_default_consolidation_minutes(directory: Path) -> float:
    """Return the limit of the simulation in `directory`, so that it can be resumed, or else the default."""
    if not (path := directory / _SETTINGS_FILENAME).is_file():
        return CONSOLIDATION_MINUTES
    return json.loads(path.read_bytes()).get(CONSOLIDATION_KEY) or 0


def _prepare_directory(directory: Path, config: SimulationConfig) -> None:
    check_directory_replaceable(directory, _SETTINGS_FILENAME)
    settings, path = config.to_json(), directory / _SETTINGS_FILENAME
    if not path.exists():
        with write_file_atomically(path) as stream:
            json.dump(settings, stream, indent=1)
    stored_settings = json.loads(path.read_bytes())
    if changed_keys := [key for key, value in settings.items() if stored_settings.get(key) != value]:
        raise EventsiftError(
            f"{directory} contains a simulation with a different {' and '.join(changed_keys)}, so the results "
            "cannot be compared. Specify a new directory."
        )


def _initialize_worker(parent_pipe: Connection, worker_count: int) -> None:
    exit_with_parent(parent_pipe)
    configure_torch_runtime()
    import torch

    torch.set_num_threads(max(torch.get_num_threads() // worker_count, 1))


def _run_in_parallel(runs: Sequence[SimulationRun], worker_count: int, report_progress: Callable[[], None]) -> None:
    context = multiprocessing.get_context("spawn")
    read_end, write_end = context.Pipe(duplex=False)
    executor = ProcessPoolExecutor(worker_count, context, _initialize_worker, (read_end, worker_count))
    # The pipe closes first, so that an interrupt terminates the workers instead of waiting for them.
    with executor, write_end:
        pending = {executor.submit(run.run_remaining_rounds) for run in runs}
        while pending:
            done, pending = wait(pending, 1, FIRST_EXCEPTION)
            report_progress()
            for future in done:
                if isinstance(future.exception(), BrokenProcessPool):
                    raise EventsiftError("A worker process was killed, possibly out of memory. Use fewer --jobs.")
                future.result()
