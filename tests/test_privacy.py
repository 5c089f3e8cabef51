"""What stays in the clinic stays there, and what leaves it stays text."""

import json
import select
import socket
import socketserver
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread

import pytest
from PIL import Image
from pynetdicom import AE

from tests import hearts
from tests.commands import command, rows
from tests.edge_agent.agents import Agent, bytes_of, dicom_of
from tests.fleet import RunningHub, eventually

NAME, BORN, FILE = "Quillfeather", "19470823", "Marrowby"
SECRETS = [text.encode() for text in (NAME, NAME.upper(), BORN, "1947-08-23", FILE)]
AWKWARD = "00'; DROP TABLE results;-- <b>%s{0}+/#=1"


@contextmanager
def tap(hub, port, device, protocol=None):
    """Between a device and its hub, with the keys of both. Gives its port, and each link's plain text."""
    keys, heard = hub.home / "keys", []
    inward, outward = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), device.ssl_context()
    inward.load_cert_chain(keys / "hub.pem", keys / "hub.key")
    for context in (inward, outward) if protocol else ():
        context.set_alpn_protocols([protocol])

    def relay(link, *_):
        link.settimeout(60)
        with (
            suppress(OSError),
            inward.wrap_socket(link, server_side=True) as near,
            outward.wrap_socket(socket.create_connection(("127.0.0.1", port), 60)) as far,
        ):
            heard.append(sent := bytearray())
            while True:
                for source in select.select([near, far], [], [])[0]:
                    source.setblocking(False)  # a TLS record may hold no data
                    with suppress(ssl.SSLWantReadError):
                        if not (data := source.recv(2**16)):
                            return
                        sent.extend(data if source is near else b"")
                        (target := far if source is near else near).settimeout(60)
                        target.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1], heard
        finally:
            server.shutdown()


def plant(agent, photo_files):
    """Six scans, by each door and in each state, that carry the name, the birth date and a file's name."""
    tags = {"PatientName": f"{NAME}^Zoë", "PatientBirthDate": BORN, "ImageComments": NAME}
    whole = bytes_of(dicom_of(photo_files[3], PatientID=AWKWARD, **tags))
    (agent.camera / f"{FILE}.dcm").write_bytes(whole)
    (agent.camera / f"{FILE} cut.dcm").write_bytes(whole[:5000])
    (agent.camera / f"{FILE}.txt").write_text(f"{NAME} {BORN}")
    exif = Image.Exif()
    exif[0x010E] = f"{NAME} {BORN}"
    Image.open(photo_files[4]).save(agent.camera / f"{FILE}.jpg", exif=exif, comment=NAME, quality=95)
    table = f"patient,born,{hearts.HEADER}\n{NAME},1947-08-23,{hearts.WELL.replace('118', NAME)}\n"
    (agent.camera / f"{FILE}.csv").write_text(table)

    image, camera = dicom_of(photo_files[2], PatientID="travels-7", **tags), AE()
    camera.add_requested_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
    link = camera.associate("127.0.0.1", int(agent.ready().dicom.split(":")[1]))
    assert link.send_c_store(image).Status == 0
    link.release()


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with RunningHub(tmp_path_factory.mktemp("privacy") / "hub") as hub:
        yield hub


@pytest.mark.parametrize("uplink", ["mqtt", "grpc"])
def test_a_name_and_a_birth_date_reach_no_wire_hub_or_log(hub, uplink, tmp_path, bundle_file, photo_files):
    flags = ("--model", bundle_file, "--uplink", uplink, "--dicom-port", 0)
    agent = Agent(tmp_path, *flags, settings="settle_seconds = 0.1\nshare_images = true\n")
    device = hub.enrol(agent.home, uplink)
    with ExitStack() as stack:
        grpc_port, by_grpc = stack.enter_context(tap(hub, hub.grpc_port, device, "h2"))
        mqtt_port, by_mqtt = stack.enter_context(tap(hub, hub.mqtt_port, device))
        record, ports = device.folder / "hub.json", {"grpc_port": grpc_port, "mqtt_port": mqtt_port}
        record.write_text(json.dumps(json.loads(record.read_text()) | ports))
        stack.enter_context(agent)
        plant(agent, photo_files)
        eventually(lambda: len(hub.results(uplink)) == 6, 120)

        gateway = hub.gateway(uplink)
        graded = [result for result in hub.results(uplink) if result.status == "ok"]
        assert not gateway.add_reads([(result.scan_id, "severe", AWKWARD) for result in graded])
        if uplink == "grpc":  # a site that has opted in shares each image that is read, and asks at its start
            agent.stop()
            agent.start()
            eventually(lambda: sum(link.count(b"\x89PNG") for link in by_grpc) >= len(graded) == 3, 120)
        assert agent.stop() == 0

    carried = b"".join(by_mqtt if uplink == "mqtt" else by_grpc)
    stored = b"".join(file.read_bytes() for file in hub.home.rglob("*") if file.is_file())
    logged = hub.log.read_bytes() + agent.log.read_bytes()
    assert b"travels-7" in carried and b"travels-7" in stored  # so the search does see what is there
    for place in (b"".join(by_grpc + by_mqtt), stored, logged):
        assert not [secret for secret in SECRETS if secret in place]
    assert b"travels-7" not in logged and b"DROP TABLE" not in logged

    home = hub.new_member(uplink, role="gateway").folder.parent
    found = rows(command("hospital-gateway", "results", "--patient", AWKWARD, "--home", home, "--json"))
    assert {(row["patient_id"], (row["second_read"] or {}).get("reader")) for row in found} == {
        (AWKWARD, AWKWARD),
        (AWKWARD, None),
    }
    for wildcard in ("%", "00%", "' OR '1'='1"):
        assert not list(gateway.results(patient_id=wildcard))


def test_onnx_runtimes_telemetry_is_off_before_it_loads():
    """It reads the switch once. The program ends before the import, so even a failure uploads nothing."""
    program = """
import os, sys
def watch(event, details):
    if event == "import" and details[0] == "onnxruntime":
        os._exit(7 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.addaudithook(watch)
from edge_agent import Screener
Screener("heart-risk")
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 7
