"""A throwaway PostgreSQL on loopback, with its default settings."""

import asyncio
import os
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from bench import BenchError, process
from kubebraid.testing.processes import LOOPBACK, Workspace


@dataclass(frozen=True)
class Postgres:
    pid: int
    port: int
    data: Path

    @property
    def url(self) -> str:
        return f"postgres://postgres@{LOOPBACK}:{self.port}/postgres?sslmode=disable"

    async def value(self, query: str) -> str:
        """The query's one value, or nothing if it is null or the query fails."""
        arguments = ["--no-psqlrc", "--no-align", "--tuples-only", "--command", query, self.url]
        psql = await asyncio.create_subprocess_exec(
            program("psql"), *arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        output, _ = await psql.communicate()
        return output.decode().strip()


def program(name: str) -> str:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
        raise BenchError("PostgreSQL is needed, but initdb is neither on PATH nor in /usr/lib/postgresql")
    return str(Path(initdb).resolve().with_name(name))


@asynccontextmanager
async def postgres() -> AsyncIterator[Postgres]:
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with closing(Workspace()) as workspace:
        data, port = workspace.folder / "data", workspace.reserve_port()
        if user:
            shutil.chown(workspace.folder, user)
        argv = [program("initdb"), "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        with process.running(workspace, [*argv, "--no-sync", str(data)], user=user) as initdb:
            if initdb.child.wait():
                raise BenchError("initdb failed")
        argv = [program("postgres"), "-D", str(data), "-h", LOOPBACK, "-p", str(port), "-k", ""]
        # SIGQUIT skips the last checkpoint, yet frees the shared memory.
        with process.running(workspace, argv, user=user, stop=signal.SIGQUIT) as server:
            database = Postgres(server.child.pid, port, data)

            async def answers() -> bool:
                return bool(await database.value("select 1"))

            await server.until("answer", answers)
            yield database
