"""What goes on at one of the demo's sites."""

import re
import shutil
import zlib
from collections.abc import Sequence
from typing import Any

from cloud_trainer.data.labels import Example
from cloud_trainer.demo.processes import Shell


def wait_for_model(shell: Shell, site: str, model: str) -> None:
    shell.wait_for(
        f"{site} to switch", lambda: shell.query("edge-agent", "status", "--home", site)[0]["model"] == model
    )


def screen(shell: Shell, site: str, examples: Sequence[Example]) -> list[dict[str, Any]]:
    """Drop each photo in the camera's folder, and return what the gateway gets for it."""
    accessions = []
    for example in examples:
        patient, accession = re.sub(r"\D", "", example.patient), zlib.crc32(str(example.file).encode())
        accessions.append(f"A{accession}")
        shutil.copy(str(example.file), shell.folder / f"{site}-camera" / f"P{patient}-A{accession}.jpg")
    ask = ("hospital-gateway", "results", "--site", site, "--home", "hospital")

    def all_results() -> list[dict[str, Any]]:
        found = {result["accession"]: result for result in shell.query(*ask)}
        return [found[name] for name in accessions] if found.keys() >= set(accessions) else []

    shell.tell(f"$ {' '.join(ask)}")
    return shell.wait_for("the results", all_results)
