"""PostgreSQL, Mosquitto and S3, each on loopback for as long as its context lasts."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.commands import system_program
from tests.processes import Server

DEPLOY = Path(__file__).parents[3] / "deploy/hub"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def postgresql(durable_in=None):
    """Yields a function that creates a database and returns its URL. Its `server` is the process."""
    programs = Path(system_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory(dir=durable_in) as folder:
        if user:
            shutil.chown(folder, user)
        options, data = {"user": user, "cwd": folder}, Path(folder, "data")
        create = [programs / "initdb", "--no-sync", "--encoding=UTF8", "--no-locale", "--username=hub", data]
        subprocess.run(create, check=True, capture_output=True, timeout=120, **options)

        def database(name):
            subprocess.run(
                [programs / "createdb", "-h", folder, f"-p{port}", "-Uhub", name], check=True, timeout=60
            )
            return f"postgresql+psycopg://hub@127.0.0.1:{port}/{name}"

        serve = [programs / "postgres", "-D", data, "-k", folder, "-h127.0.0.1", f"-p{port}"]
        serve += [] if durable_in else ["-F"]  # no syncing
        with Server(serve, Path(folder, "log"), "ready to accept", **options) as database.server:
            yield database


@contextmanager
def mosquitto(keys, device_port, hub_port):
    """With the shipped configuration and ACL: only paths and ports differ."""
    text = (DEPLOY / "mosquitto.conf").read_text()
    for shipped, here in {
        "/mosquitto/config": DEPLOY,
        "/mosquitto/keys": keys,
        "listener 8883": f"listener {device_port} 127.0.0.1",
        "listener 8884": f"listener {hub_port} 127.0.0.1",
    }.items():
        text = text.replace(shipped, str(here))
    (file := keys.parent / "mosquitto.conf").write_text(f"{text}user root\n")  # or root would become another
    with Server([system_program("mosquitto"), "-c", file], file.with_suffix(".log"), "running") as server:
        yield server


@contextmanager
def s3():
    """moto's server, which this process and its children are pointed at. Yields a bucket's URL."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            boto3.client("s3").create_bucket(Bucket="diascreen")
            yield "s3://diascreen"
        finally:
            server.stop()
