"""A real PostgreSQL and a real S3 server, on loopback."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pyarrow.parquet as pq
from pyarrow import fs

from tests.support.programs import free_address, program
from tests.support.waiting import eventually

PASSWORD = "pa55-w0rd"


class Server:
    def start(self):
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **self._how
        )
        eventually(lambda: self.process.poll() is not None or self._answers())
        assert self.process.poll() is None

    def kill(self):
        processes = self._signal(signal.SIGKILL)
        self.process.wait()
        eventually(lambda: not any(map(_lives, processes)))

    def restart(self):
        """A crash, and a recovery."""
        self.kill()
        self.start()

    @contextmanager
    def frozen(self):
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def _signal(self, number):
        if self.process.poll() is not None:
            return []
        parent = psutil.Process(self.process.pid)
        parent.suspend()  # or it might start another child meanwhile
        processes = [*parent.children(), parent]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return processes


class Postgres(Server):
    """`folder` holds its files."""

    def __init__(self, folder, fsync):
        self.folder, self.address = folder / "data", free_address()
        self.url = f"postgresql://streamfuse:{PASSWORD}@{self.address}/postgres"
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = Path(program(*map(str, debian), "initdb"))
        self._how = {"cwd": folder}
        (folder / "password").write_text(PASSWORD)
        if os.getuid() == 0:  # which PostgreSQL refuses
            self._how["user"] = "nobody"
            shutil.chown(folder, "nobody")
        options = [
            "--username=streamfuse",
            "--pwfile=password",
            "--auth=md5",
            "--encoding=UTF8",
            "--no-locale",
        ]
        subprocess.run([initdb, *options, "--no-sync", "data"], check=True, capture_output=True, **self._how)
        settings = [f"fsync={fsync}", "shared_buffers=32MB", "dynamic_shared_memory_type=mmap"]
        self._command = [initdb.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-k", ""]
        self._command += ["-p", self.address.split(":")[1], *(f"--{setting}" for setting in settings)]

    def query(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def stop(self):
        """Not by SIGKILL, which would leave its shared memory behind."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return self.query("SELECT 1")


class S3(Server):
    """MinIO, with one bucket. A client needs `environment`."""

    def __init__(self, folder):
        self.folder, self.address = folder / "data", free_address()
        (self.folder / "bucket").mkdir(parents=True)
        self.environment = {
            "AWS_ACCESS_KEY_ID": "streamfuse",
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        own = {"ROOT_USER": "streamfuse", "ROOT_PASSWORD": PASSWORD, "UPDATE": "off", "BROWSER": "off"}
        self._how = {"env": {"HOME": str(folder), **{f"MINIO_{key}": value for key, value in own.items()}}}
        self._command = [program("minio"), "server", "--quiet", "--address", self.address, self.folder]

    def uri(self, name):
        return f"s3://bucket/{name}?endpoint_override={self.address}&scheme=http"

    def stop(self):
        self.kill()

    def _answers(self):
        return httpx.get(f"http://{self.address}/minio/health/cluster", trust_env=False).is_success


class Files:
    """A stream's files, as any other program would see them."""

    def __init__(self, location):
        self.filesystem, self.root = fs.FileSystem.from_uri(location.out)

    def read(self, name):
        with self.filesystem.open_input_file(f"{self.root}/{name}") as file:
            return file.read()

    def write(self, name, content):
        with self.filesystem.open_output_stream(f"{self.root}/{name}") as file:
            file.write(content)

    def remove(self, name):
        self.filesystem.delete_file(f"{self.root}/{name}")

    def names(self):
        found = self.filesystem.get_file_info(fs.FileSelector(self.root, recursive=True))
        return sorted(own.path.removeprefix(f"{self.root}/") for own in found if own.is_file)

    def table(self, name="results"):
        return pq.read_table(f"{self.root}/{name}", filesystem=self.filesystem)

    def lines(self, name):
        return list(map(json.loads, self.read(name).splitlines()))


def holders(location, secret, postgres=None):
    """The files with these bytes in them, raw or decoded. With `postgres`, those of its tables too."""
    files = Files(location)
    found = [
        name
        for name in files.names()
        if secret in files.read(name)
        or (name.endswith(".parquet") and secret in repr(files.table(name).to_pylist()).encode())
    ]
    if location.database:
        postgres.query("CHECKPOINT")
        tables = f"SELECT oid FROM pg_class WHERE relnamespace::regnamespace::text LIKE '{location.schema}%'"
        toasted = f"SELECT reltoastrelid FROM pg_class WHERE oid IN ({tables})"
        for name, path in postgres.query(
            f"SELECT relname, pg_relation_filepath(oid) FROM pg_class WHERE oid IN ({tables} UNION {toasted})"
        ):
            found += [name] * (secret in (postgres.folder / path).read_bytes())
    return found


def _lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def _running(kind, *options):
    with tempfile.TemporaryDirectory() as folder:
        server = kind(Path(folder), *options)
        try:
            server.start()
            yield server
        finally:
            server.stop()


def postgres(fsync=False):
    """What a killed process has written stays with the kernel, so tests need no `fsync`."""
    return _running(Postgres, fsync)


def s3():
    return _running(S3)
