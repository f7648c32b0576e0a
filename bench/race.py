#!/usr/bin/env python3
"""Times copse beside Open MPI, MPICH and Gloo, in turns, and prints its speed-up over the fastest.

Each MPI runs as it comes, and tuned. The peer "ulfm", which runs only if it is named, follows each allreduce
with MPIX_Comm_agree. docs/performance.md states the method. It needs Go, micromamba, cc and iproute2.
"""

import argparse
import itertools
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from report import Case, draw, summarize, tabulate

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "copse-peers"
PACKAGES = {"openmpi": "openmpi=5", "mpich": "mpich=5", "gloo": "pytorch-cpu"}
# Every run gets a network of its own that has nothing but loopback.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
RECOVERY_TRIALS = 7
BUILT_IN_WORKLOADS = [
    "allreduce", "round-allreduce", "broadcast-reduce", "scatter-gather", "allgather", "reduce-scatter", "alltoall",
]
STEP_WORKLOADS = ["round-allreduce", "broadcast-reduce", "scatter-gather"]
USER_WORKLOADS = ["custom-allreduce", "struct-allreduce"]
# A peer whose name ends in "+" runs with these variables, the fastest settings that we have found.
TUNING = {
    "openmpi+": {
        "OMPI_MCA_smsc": "^cma",
        "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
        "OMPI_MCA_coll_tuned_allreduce_algorithm": "5",
        "OMPI_MCA_coll_tuned_allreduce_algorithm_segmentsize": str(128 << 10),
    },
    "mpich+": {
        "HYDRA_BINDING": "core",
        "MPIR_CVAR_BCAST_INTRANODE_BUFFER_TOTAL_SIZE": str(512 << 10),
        "MPIR_CVAR_REDUCE_INTRANODE_BUFFER_TOTAL_SIZE": str(512 << 10),
    },
}


def install(peer: str) -> Path:
    """Returns the peer's bin folder, installing it from conda-forge on first use."""
    prefix = CACHE / peer
    if not (prefix / "bin").exists():
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", PACKAGES[peer]]
        subprocess.run(create, check=True, stdout=sys.stderr)
    return prefix / "bin"


def compile_for(peer: str, name: str) -> str:
    """Returns the path of one of this folder's C programs, built against an MPI library."""
    prefix = install(peer).parent
    program, source = prefix / "bin" / f"race_{name}", HERE / f"{name}.c"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib,--allow-shlib-undefined"]
        subprocess.run(["cc", "-O2", "-o", str(program), str(source), *flags, "-lmpi"], check=True)
    return str(program)


def mpirun(link: str, ranks: str) -> list[str]:
    btl = "self,sm" if link == "shm" else "self,tcp"
    flags = f"--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl {btl} --mca btl_tcp_if_include lo"
    return [f"{install('openmpi')}/mpirun", *flags.split(), "-n", ranks]


def command(who: str, copse: str, link: str, ranks: str, workload: str, sizes: list[str]) -> list[str] | None:
    """Returns None where a system has no entry in this race."""
    if who in TUNING:
        untuned = command(who.removesuffix("+"), copse, link, ranks, workload, sizes)
        return untuned and ["env", *(f"{name}={value}" for name, value in TUNING[who].items()), *untuned]
    if who == "copse":
        flags = ["-n", ranks, "--link", link, "--workload", workload, "--bytes", ",".join(sizes)]
        return [copse, "bench", *flags, "--json"]
    if who == "ulfm" and workload == "round-allreduce":
        program = compile_for("openmpi", "mpi_bench")
        return [*mpirun(link, ranks), "--with-ft", "ulfm", program, "agreed-allreduce", *sizes]
    if who == "openmpi":
        return [*mpirun(link, ranks), compile_for(who, "mpi_bench"), workload, *sizes]
    # MPICH polls without yielding, so it needs a core for each rank.
    if who == "mpich" and link == "shm" and int(ranks) <= len(os.sched_getaffinity(0)):
        return [f"{install(who)}/mpiexec", "-n", ranks, compile_for(who, "mpi_bench"), workload, *sizes]
    # From Python, Gloo cannot be given a reduce function.
    if who == "gloo" and link == "tcp" and workload in BUILT_IN_WORKLOADS:
        return [f"{install(who)}/python", str(HERE / "gloo_bench.py"), ranks, workload, *sizes]
    return None


def run(argv: list[str], seconds: int, check: bool = True) -> list[str]:
    """Returns the lines that a command prints."""
    limited = [*LOOPBACK_ONLY, "timeout", "-k", "1", str(seconds), *argv]
    done = subprocess.run(limited, capture_output=True, text=True, check=False)
    if check and done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{shlex.join(argv)} exited with status {done.returncode}")
    return done.stdout.splitlines()


def measure(argv: list[str]) -> dict[int, float]:
    rows = [json.loads(line) for line in run(argv, 300) if line.startswith("{")]
    return {row["bytes"]: row["us"] for row in rows}


def race(args: argparse.Namespace, copse: str) -> Iterator[Case]:
    for link, ranks, workload in itertools.product(args.links, args.ranks, args.workloads):
        runs: dict[str, list[dict[int, float]]] = {}
        for _, who in itertools.product(range(args.rounds), [*args.peers, "copse"]):
            if argv := command(who, copse, link, ranks, workload, args.bytes):
                runs.setdefault(who, []).append(measure(argv))
        for size in map(int, args.bytes):
            us = {who: statistics.median(times[size] for times in runs[who]) for who in runs}
            own = us.pop("copse")
            if us:
                peer = min(us, key=us.__getitem__)
                yield Case(link, int(ranks), workload, size, own, peer, us[peer])


def race_recovery(copse: str) -> None:
    """Open MPI gets TCP, its faster link for this. Its mpirun may fail or hang after the figure is out."""
    ulfm = [*mpirun("tcp", "4"), "--with-ft", "ulfm", compile_for("openmpi", "ulfm_recovery")]
    lines = [line for _ in range(RECOVERY_TRIALS) for line in run(ulfm, 3, check=False)]
    theirs = statistics.median(float(line) for line in lines if line.replace(".", "", 1).isdigit())
    ours = json.loads(run([copse, "bench", "-n", "4", "--workload", "recovery", "--json"], 60)[0])["ms"]
    print(f"from a SIGKILL to the next allreduce, 4 tasks: openmpi {theirs:.2f} ms, copse {ours:.2f} ms")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    for flag, default in {
        "--peers": "openmpi,openmpi+,mpich,mpich+,gloo",
        "--links": "shm,tcp",
        "--ranks": "2,4",
        "--workloads": ",".join(BUILT_IN_WORKLOADS + USER_WORKLOADS),
        "--bytes": "64,4096,262144,4194304,67108864",
    }.items():
        parser.add_argument(flag, default=default, type=lambda text: text.split(","), help="comma-separated")
    parser.add_argument("--rounds", default=3, type=int, help="turns that each system takes; the median counts")
    parser.add_argument("--mean", default=0, type=float, help="fail below this geometric mean speed-up")
    parser.add_argument("--worst", default=0, type=float, help="fail if any speed-up is below this")
    parser.add_argument("--table", type=Path, help="write the results to this file, in Markdown")
    parser.add_argument("--picture", type=Path, help="draw them in this SVG file")
    parser.add_argument("--recovery", action="store_true", help="race the recovery from a kill instead")
    return parser.parse_args()


def main(args: argparse.Namespace, copse: str) -> int:
    subprocess.run(["go", "build", "-o", copse, "./cmd/copse"], cwd=HERE.parent, check=True)
    if args.recovery:
        race_recovery(copse)
        return 0
    cases = []
    print(f"link ranks {'workload':21} {'bytes':>9} {'copse µs':>11} {'fastest peer, µs':>20} speed-up")
    for c in race(args, copse):
        cases.append(c)
        times = f"{c.us:11.2f} {c.peer:>8} {c.peer_us:11.2f} {c.speedup:8.2f}"
        print(f"{c.link:4} {c.ranks:5} {c.workload:21} {c.size:9} {times}", flush=True)
    if not cases:
        sys.exit("none of these peers runs any of these cases")
    if args.table:
        args.table.write_text(tabulate(cases), encoding="utf-8")
    if args.picture:
        args.picture.write_text(draw(cases), encoding="utf-8")
    mean, worst = statistics.geometric_mean(c.speedup for c in cases), min(c.speedup for c in cases)
    for workload in dict.fromkeys(c.workload for c in cases):
        print(summarize(workload, [c for c in cases if c.workload == workload]))
    built_in = [c for c in cases if c.workload in BUILT_IN_WORKLOADS]
    groups = {
        "built-in reducers, shm, 2 tasks, from 256 KiB": [
            c for c in built_in if (c.link, c.ranks) == ("shm", 2) and c.size >= 256 << 10
        ],
        "built-in reducers, lone calls up to 4 KiB": [
            c for c in built_in if c.workload not in STEP_WORKLOADS and c.size <= 4 << 10
        ],
        "built-in reducers": built_in,
        "all": cases,
    }
    for title, group in groups.items():
        if group:
            print(summarize(title, group))
    return int(mean < args.mean or worst < args.worst)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(parse_arguments(), f"{folder}/copse"))
