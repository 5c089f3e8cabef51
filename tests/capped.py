"""For each line "READER FILE" on stdin, prints why the file is refused, under caps on memory and CPU time."""

import os
import resource
import sys
import traceback
from pathlib import Path

import nibabel  # noqa: F401
import openpyxl  # noqa: F401

import edge_agent.scans.dicom_cine
import edge_agent.scans.dicom_photo  # noqa: F401
from edge_agent.bundle import Bundle
from edge_agent.bundle.release_file import ReleaseFile
from edge_agent.errors import DiascreenError
from edge_agent.scans import read_scan
from edge_agent.scans.photo import read_photo
from edge_agent.scans.series import read_cine
from edge_agent.scans.table import read_table
from edge_agent.tasks.heart_risk.rows import read_patients

MEMORY_BYTES = 2**30
CPU_SECONDS = 10

READERS = {
    "photo": lambda file: read_photo(read_scan(file), 448),
    "cine": lambda file: read_cine(read_scan(file)),
    "labels": lambda file: read_table(file, {"file": (), "grade": ()}, ["file", "grade"]),
    "patients": read_patients,
    "bundle": Bundle.open,
    "releases": ReleaseFile,
}


def refusal(reader, file):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    try:
        READERS[reader](Path(file))
    except DiascreenError as error:
        return "Out of memory." if isinstance(error.__context__, MemoryError) else str(error)
    except Exception:  # its words could pass for a refusal's
        traceback.print_exc()
        return "The reader crashed."
    return "It was read."


if __name__ == "__main__":
    for line in sys.stdin:
        if not os.fork():  # which spares each file the imports
            print(refusal(*line.strip().split(maxsplit=1)), flush=True)
            os._exit(0)
        if os.wait()[1]:
            print("The reader was killed.", flush=True)
