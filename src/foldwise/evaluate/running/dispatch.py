"""From `workers=` and `timeout=` to where the work runs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from foldwise.core.threads import THREAD_SHARE, available_threads
from foldwise.evaluate.cells import Candidates, Emit
from foldwise.evaluate.control import Control
from foldwise.evaluate.running.auto import Auto
from foldwise.evaluate.running.backlog import Backlog
from foldwise.evaluate.running.budget import ON_WORKER, Budget
from foldwise.evaluate.running.cluster import OnCluster, is_dask, threads_of
from foldwise.evaluate.running.crew import Crew
from foldwise.evaluate.running.executors import OnProcesses, OnThreads
from foldwise.evaluate.running.parcels import Parcels
from foldwise.evaluate.running.serving import off_the_clock
from foldwise.evaluate.running.work import Unit, Work


def dispatch(work: Work, units: Sequence[Unit], control: Control, emit: Emit) -> None:
    """Emit a cell for each candidate of each unit. One thread at a time calls `emit`."""
    workers, backlog = control.workers, Backlog(units, emit)
    protected = control.timeout is not None or control.isolated
    if workers == "auto" and protected:
        workers = available_threads()
    if isinstance(workers, int) and (workers > 1 or protected):
        _on_workers(work, backlog, workers, control.timeout)
    elif workers == "auto" and not ON_WORKER.get():
        Auto(work, backlog).run()
    elif isinstance(workers, int | str) or (work.searches and backlog.spare < _width_of(workers)):
        # Too few outer fits to fill an executor: their inner searches get it instead.
        _here(work, units, emit)
    else:
        _on_executor(work, backlog, workers)


def _width_of(executor: Any) -> int:
    """Executors have no public way to say, but those in common use all have this attribute."""
    if is_dask(executor):
        return threads_of(executor)
    return int(getattr(executor, "_max_workers", None) or available_threads())


def _on_executor(work: Work, backlog: Backlog, executor: Any) -> None:
    """Our own workers finish what it cannot, and find out which fit broke it."""
    threads, width = isinstance(executor, ThreadPoolExecutor), _width_of(executor)
    driver = OnCluster if is_dask(executor) else OnThreads if threads else OnProcesses
    if not _forks(executor):
        driver(executor, width, work, backlog).run()
    if backlog.spare:
        _on_workers(work, backlog, width, None)


def _forks(executor: Any) -> bool:
    """A fork of a process that has used polars hangs."""
    context = getattr(executor, "_mp_context", None)
    return context is not None and context.get_start_method() == "fork"


def _here(work: Work, units: Sequence[Unit], emit: Emit) -> None:
    def watch(location: str, candidates: Callable[[], Candidates]) -> None:
        budget.apply()

    with Budget(work.small, THREAD_SHARE.get()) as budget, work.held():
        for unit in units:
            work.run(unit, emit, watch)


def _on_workers(work: Work, backlog: Backlog, count: int, timeout: float | None) -> None:
    """The calling process fits nothing, so no fit can bring it down."""
    size, cores = min(count, backlog.spare), available_threads()
    parcels = Parcels.of(work, count // size)
    crew = Crew(parcels, backlog, size, max(cores // size, 1), timeout=timeout)
    with off_the_clock():
        try:
            crew.finish(size, max(cores // count, 1))
        except BaseException:
            crew.disband(abruptly=True)
            raise
        crew.disband(abruptly=False)
