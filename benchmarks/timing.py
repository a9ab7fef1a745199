"""What the benchmarks share. Only ratios from one run are compared, because machines and their loads differ."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

_LEAST_TURN_SECONDS = 0.03


def race(candidates: dict[str, Callable[[], object]], seconds: float, least_rounds: int = 2) -> dict[str, float]:
    """Median seconds a call. The candidates take turns, so that a slow spell of the machine hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in candidates}
    for call in candidates.values():
        call()
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < least_rounds or time.perf_counter() < deadline:
        rounds += 1
        for name, call in candidates.items():
            turn_ends = time.perf_counter() + _LEAST_TURN_SECONDS
            while (start := time.perf_counter()) < turn_ends:
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def own_peak_megabytes() -> float:
    """On Linux. `getrusage` would also count the process that started this one."""
    with open("/proc/self/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def in_new_process(*arguments: object) -> str:
    """Runs Python with these arguments, and returns the last line it printed."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout.rstrip().rpartition("\n")[2]


def measured(code: str, *arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes of `code` in a new process."""
    imports = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import timing"
    start = time.perf_counter()
    peak = float(in_new_process("-c", f"{imports}\n{code}\nprint(timing.own_peak_megabytes())", *arguments))
    return time.perf_counter() - start, peak


def command(*arguments: object) -> tuple[float, float]:
    return measured("import misgiving.cli; misgiving.cli.program()", *arguments)


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    for cells in (header, ["---"] * len(header)):
        print(f"| {' | '.join(cells)} |")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
