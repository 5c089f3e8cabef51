"""Generate edge_agent/wire/v1 from the .proto files. With --check, only fail if it is out of date."""

import argparse
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parent
TARGET = PROTO.parent / "edge_agent" / "wire" / "v1"


def generate() -> dict[str, str]:
    sources = sorted(PROTO.glob("diascreen/v1/*.proto"))
    services = [file.stem for file in sources if "\nservice " in file.read_text()]
    plugins = Path(sysconfig.get_path("scripts"))
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}"]
        command += [f"--python_out={out}", f"--grpc_python_out={out}"]
        for name in ("mypy", "mypy_grpc"):
            command += [f"--plugin={plugins / f'protoc-gen-{name}'}", f"--{name}_out=quiet:{out}"]
        subprocess.run([*command, *sources], check=True, timeout=120)
        return {
            file.name: relocate(file.read_text())
            for file in Path(out).glob("diascreen/v1/*")
            if not file.stem.endswith("_grpc") or file.stem.removesuffix("_pb2_grpc") in services
        }


def relocate(code: str) -> str:
    """protoc takes the Python package from the .proto file's path, and has no option to change it."""
    if "# source: diascreen/v1/inference.proto" in code:
        # Clients such as tritonclient define the protocol's names too, and a pool takes each name once.
        code = code.replace("_descriptor_pool.Default()", "_descriptor_pool.DescriptorPool()")
    return re.sub(r"\bdiascreen\.v1(?= import |\.\w+_pb2\b)", "edge_agent.wire.v1", code)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    wanted = generate()
    present = {file.name: file.read_text() for file in TARGET.glob("*_pb2*")}
    if check:
        sys.exit(0 if present == wanted else f"{TARGET} is out of date. Run: python proto/generate.py")
    for name in present.keys() - wanted.keys():
        (TARGET / name).unlink()
    for name, code in wanted.items():
        (TARGET / name).write_text(code)


if __name__ == "__main__":
    main()
