"""Past each limit in docs/limits.md, input is refused in bounded memory and CPU time."""

import io
import os
import resource
import struct
import subprocess
import sys
import zipfile
import zlib

import grpc
import nibabel
import numpy as np
import openpyxl
import psutil
import pytest
from pydicom import uid

from cloud_trainer.demo.synthetic import paint
from cloud_trainer.hub import allowances
from edge_agent.bundle import MAX_BUNDLE_BYTES
from edge_agent.scans import dicom, finding, nifti, pixels, series, table, table_lines
from edge_agent.web import sessions
from edge_agent.wire import limits
from edge_agent.zips import MAX_MEMBERS, pack, unpack
from tests import capped, hearts
from tests.conftest import ROOT
from tests.edge_agent.agents import bytes_of
from tests.edge_agent.test_crashes import huge_png
from tests.fleet import RunningHub, batch_of, deliver, graded

MB = 2**20


def deflated(start, zeros):
    """`start`, and then so many megabytes of zeros, in a thousandth of the space."""
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    first, block = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, bytes(MB)))
    return first + block * zeros + packer.flush()


def zip_stating(name, size, method=zipfile.ZIP_DEFLATED):
    """Its one member unpacks to 2 GB, whatever it states."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, deflated(b"", 2048))
        member = archive.getinfo(name)
        member.compress_type, member.file_size = method, size
    return file.getvalue()


def jpeg_stating(side):
    content = paint(0, 0)
    at = content.index(b"\xff\xc0") + 5
    return content[:at] + struct.pack(">HH", side, side) + content[at + 4 :]


def mr(**tags):
    return bytes_of(hearts.mr_image(np.ones((1, 1), np.int16), **tags))


def deflated_mr(megabytes):
    image = hearts.mr_image(np.ones((1, 1), np.int16))
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    content = bytes_of(image)
    body = 144 + int.from_bytes(content[140:144], "little")
    return content[:body] + deflated(b"\xe0\x7f\x10\0OW\0\0" + struct.pack("<I", megabytes * MB), megabytes)


def sequence_of(items):
    content = mr()
    at, body = content.index(b"\xe0\x7f\x10\0"), b"\xfe\xff\0\xe0\0\0\0\0" * items
    return content[:at] + b"\0\x52\x30\x92SQ\0\0" + struct.pack("<I", len(body)) + body + content[at:]


def volume(shape, kind="i2", offset=352):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(kind)
    header.set_data_offset(offset)
    return b"\x1f\x8b\x08\0\0\0\0\0\0\0" + deflated(header.binaryblock, 2**15)


def workbook(rows):
    openpyxl.Workbook().save(file := io.BytesIO())
    parts, sheet = dict(unpack(file.getvalue(), MB, AssertionError())), "xl/worksheets/sheet1.xml"
    space = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    return pack(
        parts | {sheet: b'<worksheet xmlns="%b"><sheetData>%b</sheetData></worksheet>' % (space, rows)}
    )


OVER = "over the limit"
CASES = {  # the reader; the content, or the size of a file of zeros; and the refusal
    "a file": ("photo", lambda: 8192 * MB, OVER),
    "a PNG's pixels": ("photo", lambda: huge_png(60_000), OVER),
    "a JPEG's pixels": ("photo", lambda: jpeg_stating(60_000), OVER),
    "a JPEG's segments": ("photo", lambda: b"\xff\xd8" + b"\xff\xfe\0\2" * 10**7, "damaged"),
    "DICOM pixels": ("photo", lambda: mr(Rows=60_000, Columns=60_000), OVER),
    "DICOM frames": ("cine", lambda: mr(NumberOfFrames=10**7), OVER),
    "DICOM tags": ("photo", lambda: mr() + b"\xe1\x7f\x10\0LO\0\0" * 10**7, "too many tags"),
    "DICOM items": ("cine", lambda: sequence_of(10**7), "too many tags"),
    "deflated DICOM": ("photo", lambda: deflated_mr(4000), OVER),
    "a deflated series": ("cine", lambda: pack(dict.fromkeys(map(str, range(99)), deflated_mr(100))), OVER),
    "a series' files": ("cine", lambda: pack(dict.fromkeys(map(str, range(2001)), b"")), OVER),
    "a zip's directory": ("cine", lambda: pack({"a": b"PK\1\2" * 10**7}), OVER),
    "a zip's size": ("cine", lambda: zip_stating("a", 2048 * MB), OVER),
    "a zip's false size": ("cine", lambda: zip_stating("a", 9), "damaged"),
    "a zip's method": ("cine", lambda: zip_stating("a", 9, zipfile.ZIP_BZIP2), "not deflate"),
    "voxels": ("cine", lambda: volume((4000, 4000, 1000)), OVER),
    "wide voxels": ("cine", lambda: volume((512, 512, 512), "f8"), OVER),
    "a volume's header": ("cine", lambda: volume((2, 2, 2), offset=2**34), "not a whole"),
    "a table": ("labels", lambda: 8192 * MB, OVER),
    "lines": ("labels", lambda: b"file,grade\n" + b"a,0\n" * 10**7, OVER),
    "a row": ("labels", lambda: b"file,grade\n" + b'"\n",,,'.ljust(1000, b",") * 10**5, OVER),
    "patients": ("patients", lambda: f"{hearts.WELL}\n".encode() * 10**6, OVER),
    "a workbook": ("labels", lambda: zip_stating("xl/workbook.xml", 2048 * MB), OVER),
    "a workbook's false size": ("labels", lambda: zip_stating("[Content_Types].xml", 9), "not a whole"),
    "empty columns": ("labels", lambda: workbook(b'<row><c r="XFD1"/></row>' * 10**5), OVER),
    "empty rows": ("labels", lambda: workbook(b'<row r="999999999999"/>'), OVER),
    "a bundle": ("bundle", lambda: zip_stating("head.onnx", 2048 * MB), "limit"),
    "a bundle's false size": ("bundle", lambda: zip_stating("head.onnx", 9), "not a whole"),
    "a release file": ("releases", lambda: zip_stating("releases.v1", 2048 * MB), "not a whole"),
}


@pytest.fixture(scope="module")
def refusal():
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each thread's buffer counts as data
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": os.environ | threads}
    with subprocess.Popen([sys.executable, "-m", "tests.capped"], cwd=ROOT, **options) as readers:

        def ask(reader, file):
            print(reader, file, file=readers.stdin, flush=True)
            return readers.stdout.readline()

        yield ask


@pytest.mark.parametrize("case", CASES)
def test_a_file_past_a_limit_is_refused(refusal, tmp_path, case):
    reader, make, message = CASES[case]
    with (file := tmp_path / "input").open("wb") as opened:
        (opened.truncate if isinstance(content := make(), int) else opened.write)(content)
    answer = refusal(reader, file)
    file.unlink()
    assert message in answer


def test_the_hub_refuses_a_message_past_a_limit_and_goes_on(tmp_path):
    with RunningHub(tmp_path / "hub") as hub:
        device, process = hub.new_member("north"), psutil.Process(hub.process.pid)
        assert deliver(device, batch_of(graded("first"))).acknowledged
        process.rlimit(resource.RLIMIT_DATA, [process.memory_info().data + 256 * MB] * 2)
        process.rlimit(resource.RLIMIT_CPU, [int(sum(process.cpu_times()[:2])) + capped.CPU_SECONDS] * 2)
        many = batch_of(*(graded(f"s{number}") for number in range(limits.MAX_BATCH_ITEMS + 1)))
        for batch in (many, batch_of(graded("large", reason="x" * 64 * MB))):
            with pytest.raises(grpc.RpcError) as failure:
                deliver(device, batch)
            assert failure.value.code().name in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED")
        deliver(device, batch_of(graded("long", reason="x" * limits.MAX_RESULT_BYTES), graded("last")))
        assert [result.scan_id for result in hub.results("north")] == ["first", "last"]


@pytest.mark.parametrize(
    ("row", "figure"),
    [
        ("A file", f"{finding.MAX_FILE_BYTES >> 20} MB"),
        ("Pixels", f"{pixels.MAX_PIXELS // 10**6} million"),
        ("DICOM frames", f"{dicom.MAX_FRAMES:,}"),
        ("An MRI series", f"{series.MAX_SERIES_FILES:,} files, {finding.MAX_SERIES_BYTES >> 20} MB"),
        ("Voxels", f"{nifti.MAX_VOXELS:,}"),
        ("A zip file", f"{MAX_MEMBERS:,}"),
        ("A table", f"{table_lines.MAX_TABLE_BYTES >> 20} MB"),
        ("Lines", f"{table_lines.MAX_LINES:,}"),
        ("A row", f"{table_lines.MAX_ROW_CHARACTERS:,}"),
        ("A workbook", f"{table_lines.MAX_CELLS:,}"),
        ("Patients", f"{table.MAX_SCAN_ROWS:,}"),
        ("A bundle", f"{MAX_BUNDLE_BYTES >> 20} MB"),
        ("A batch", f"{limits.MAX_BATCH_ITEMS} items, {limits.MAX_BATCH_BYTES >> 20} MB"),
        ("A result", f"{limits.MAX_RESULT_BYTES >> 10} KB"),
        ("An identifier", f"{limits.MAX_IDENTIFIER_LENGTH} characters"),
        ("A shared image", f"{limits.MAX_IMAGE_BYTES >> 20} MB, {limits.MAX_IMAGE_SIDE:,}"),
    ],
)
def test_the_manual_states_the_limit_that_the_code_has(row, figure):
    assert figure in stated(row)


def test_the_manual_states_the_rates_that_the_code_has():
    rates = f"{allowances.REQUESTS_A_SECOND} a second, after a burst of {allowances.BURST:,}"
    assert rates in stated("Calls and batches")
    assert f"{sessions.MAX_FAILURES} a minute" in stated("Wrong passwords")


def stated(row):
    lines = (ROOT / "docs/limits.md").read_text().splitlines()
    return next(line for line in lines if line.startswith(f"| {row}"))
