"""A real Dask scheduler and workers on loopback, each a process of its own."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client

from tests.support.postgres import free_port

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.workers = []
        self.scheduler = self._start("scheduler", "--port", str(port))

    def _start(self, *arguments):
        log = self._folder / f"{arguments[0]}-{len(self.workers)}.log"
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *_LOOPBACK],
            cwd=self._folder,
            env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)},
            stderr=self._stack.enter_context(log.open("wb")),
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def client(self):
        return Client(self.address, timeout=120, set_as_default=False)

    def grow_to(self, count):
        """Start workers until so many are alive, and wait for them."""
        for _ in range(count - sum(worker.poll() is None for worker in self.workers)):
            self.workers.append(self._start("worker", self.address, "--nthreads=1", "--no-nanny"))
        with self.client() as client:
            if count:
                client.wait_for_workers(count, timeout=120)

    def worker_logs(self):
        return [path.read_text("utf-8") for path in sorted(self._folder.glob("worker-*.log"))]


@contextmanager
def temporary_cluster(folder, workers):
    with ExitStack() as stack:
        cluster = Cluster(folder, stack)
        cluster.grow_to(workers)
        yield cluster
