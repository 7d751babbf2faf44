"""A real, temporary PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PASSWORD = "only-for-tests"


@dataclass(frozen=True)
class Server:
    port: int

    def url(self, database):
        return f"postgresql://tracker:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def create_database(self, name, template="template0"):
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def find_programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).parent if initdb else None


def has_room(folder):
    return Path(folder).is_dir() and shutil.disk_usage(folder).free > 2**30


@contextmanager
def temporary_server(*, durable=False):
    # PostgreSQL refuses to run as root, and another user cannot enter pytest's own folders.
    user = "postgres" if os.name == "posix" and os.geteuid() == 0 else None
    # Each test's database is a thousand files, which a disk is slow to delete.
    memory = "/dev/shm" if not durable and has_room("/dev/shm") else None
    with tempfile.TemporaryDirectory(prefix="tracker-postgres-", dir=memory) as name:
        folder, port = Path(name), free_port()

        def call(program, *arguments):
            command = [find_programs() / program, "-D", folder / "data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        (folder / "password").write_text(PASSWORD, encoding="utf-8")
        if user:
            shutil.chown(folder, user)
            shutil.chown(folder / "password", user)
        access = ["--username=tracker", "--auth=scram-sha-256", "--pwfile=password"]
        call("initdb", *access, "--encoding=UTF8", "--locale=C", "--no-sync")
        with (folder / "data" / "postgresql.conf").open("a", encoding="utf-8") as settings:
            settings.write(
                f"port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n"
                f"fsync = {'on' if durable else 'off'}\n"
            )
        call("pg_ctl", "start", "--wait", "--log=server.log")
        try:
            yield Server(port)
        finally:
            call("pg_ctl", "stop", "--wait", "--mode=immediate")
