"""A real agent in a process of its own, a real desk in this one, and DICOM files to send them."""

import io
import os
import signal
import socket
import subprocess
from contextlib import closing, contextmanager

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from edge_agent import Screener
from edge_agent.desk import Desk
from edge_agent.sandbox import Sandbox
from edge_agent.settings import AgentSettings
from edge_agent.status import device_status
from edge_agent.store import Store
from tests.commands import BIN
from tests.fleet import eventually

PATTERN = r"(?P<patient_id>[^/_]+)_(?P<eye>[a-z]+)"


class Agent:
    """`settings` are further lines of config.toml. Whatever it opens, it opens on loopback."""

    def __init__(self, folder, *flags, settings="", launcher=(), environment=None):
        self.home, self.camera, self.log = folder / "home", folder / "camera", folder / "log"
        self.camera.mkdir(parents=True)
        self.home.mkdir()
        usual = (
            f"pattern = '{PATTERN}'\npatience_seconds = 0.5\nweb_port = 0\nnetwork_address = '127.0.0.1'\n"
        )
        (self.home / "config.toml").write_text(usual + settings)
        self._command = [
            *launcher,
            BIN / "edge-agent",
            "run",
            "--home",
            self.home,
            "--watch",
            self.camera,
            *flags,
        ]
        self._environment = os.environ | (environment or {})

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(list(map(str, self._command)), stderr=log, env=self._environment)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def status(self):
        assert self.process.poll() is None, self.log.read_text()
        return device_status(self.home)

    def reaches(self, **expected):
        eventually(lambda: expected.items() <= vars(self.status()).items(), 120)

    def ready(self):
        return eventually(lambda: (status := self.status()).runtime and status, 120)

    def cases(self):
        with closing(Store(self.home)) as store:
            return list(store.cases)


@contextmanager
def open_desk(home, bundle_file, sandbox=None, **settings):
    """Add to `desk.screeners()` for more tasks."""
    screeners = {"retina": Screener(bundle_file)}
    with closing(Store(home)) as store, closing(Sandbox()) as own:
        yield Desk(store, sandbox or own, AgentSettings(**settings), lambda: screeners)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def dicom_of(photo_file, **tags):
    """An uncompressed ophthalmic photograph."""
    pixels = np.asarray(Image.open(photo_file))
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.set_pixel_data(pixels, "RGB", 8)
    usual = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.OphthalmicPhotography8BitImageStorage,
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "Modality": "OP",
        "PatientName": "Secret^Zoë",
        "PatientID": "secret-1",
        "AccessionNumber": "A17",
        "ImageLaterality": "L",
    }
    for keyword, value in (usual | tags).items():
        setattr(image, keyword, value)
    return image


def bytes_of(image):
    image.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
