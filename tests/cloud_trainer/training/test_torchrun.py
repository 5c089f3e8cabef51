import json
import os
import socket

from edge_agent.bundle import Bundle
from tests.commands import BIN, command, rows
from tests.conftest import TINY


def test_two_processes_train_one_bundle(clinic, tmp_path):
    recipe, out = tmp_path / "recipe.toml", tmp_path / "shared.bundle"
    recipe.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in TINY.items()))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    launch = ("--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port, "--no-python")
    train = (
        BIN / "cloud-trainer",
        "train",
        clinic,
        "--recipe",
        recipe,
        "--epochs",
        3,
        "--out",
        out,
        "--json",
    )
    done = command("torchrun", *launch, *train, env=os.environ | loopback, timeout=280)

    assert done.stderr.count("to train on") == 2
    losses = [float(line.split()[-1]) for line in done.stderr.splitlines() if ": loss " in line]
    assert len(losses) == 3 and losses[-1] < losses[0]
    assert [row["head"] for row in rows(done)] == ["before EB-OLM", "after EB-OLM"]
    assert Bundle.open(out).manifest.evaluation.auc > 0.8
    assert sorted(tmp_path.iterdir()) == [recipe, out]
