"""The command line. The table goes to standard output, and progress to standard error."""

import argparse
import resource
import shutil
import signal
import sys
from pathlib import Path

import msgspec
import uvloop

import bench
from bench import BenchError, harness
from bench.report import COLUMNS, Report
from bench.run import Options
from bench.sections import SECTIONS
from bench.subjects.clusterpedia import SYNC_FLAGS
from kubebraid.testing import BinaryNotFound, StartupError

# Files that the harness or a server has open besides its watches.
SPARE_FILES = 200


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def duration(text: str) -> float:
    if not 0 < float(text) <= 120:
        raise argparse.ArgumentTypeError(f"{text} is not a number of seconds up to 120")
    return float(text)


def program(text: str) -> Path:
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return Path(found).absolute()


def parse() -> Options:
    parser = argparse.ArgumentParser(
        "python -m bench", description=bench.__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    for flag, choices, text in (
        ("--sections", list(SECTIONS), "the parts of the table to measure"),
        ("--subjects", [column.lower() for column in COLUMNS], "the servers to measure"),
        ("--clusterpedia-sync", list(SYNC_FLAGS), "its ways of syncing to try; the better figure is taken"),
    ):
        add(flag, nargs="+", choices=choices, default=choices, metavar="NAME", help=text)
    add("--clusterpedia", type=program, metavar="PATH", help="its binding-apiserver; needs PostgreSQL")
    add("--aliases", type=count, default=20, help="names under which the one real cluster is mirrored")
    add("--pods", type=count, default=5000, help="pods in that cluster")
    add("--nodes", type=count, default=5000, help="nodes, each with a watcher of its own")
    add("--watchers", type=count, default=50, help="watchers that follow every pod")
    add("--rate", type=count, default=1000, help="changes a second, in all aliases together")
    add("--seconds", type=duration, default=5, help="the length of each round of gets or changes")
    add("--repeats", type=count, default=5, help="the most times that a query is timed")
    reuse = parser.add_mutually_exclusive_group().add_argument
    reuse("--hold", action="store_true", help="only fill a cluster, and keep it up for runs with --members")
    reuse("--members", type=Path, metavar="KUBECONFIG", help="use, and write to, a cluster kept by --hold")
    add("--json", type=Path, metavar="FILE", help="also write the figures here, in seconds and bytes")
    options = Options(**vars(parser.parse_args()))
    if sys.platform != "linux":
        parser.error("memory is read from /proc, so this runs only on Linux")
    if options.subjects == ["clusterpedia"] and not options.clusterpedia:
        parser.error("--subjects clusterpedia needs --clusterpedia PATH")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if "nodes" in options.sections and options.nodes + SPARE_FILES > most:
        parser.error(f"{options.nodes} watchers need more open files than the limit of {most}: lower --nodes")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return options


def publish(report: Report, json: Path | None) -> None:
    print(report.as_markdown())
    if json:
        json.write_bytes(msgspec.json.format(msgspec.json.encode(report.as_json())))


def cause(error: BaseException) -> BaseException:
    return cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def main() -> None:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status: str | int = 0
    try:
        if options.hold:
            uvloop.run(harness.hold(options))
        else:
            publish(uvloop.run(harness.measure(options)), options.json)
    except* (BenchError, BinaryNotFound, StartupError, OSError) as errors:
        status = f"bench: {str(cause(errors)) or repr(cause(errors))}"
    except* KeyboardInterrupt:
        status = 130
    sys.exit(status)


if __name__ == "__main__":
    main()
