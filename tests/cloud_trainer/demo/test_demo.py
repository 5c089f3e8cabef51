import psutil

from tests.commands import command, rows


def test_the_demo_runs_without_data_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = command("cloud-trainer", "demo", "--data", tmp_path / "none", "--weights", "retina", "--json")
    *results, before, after = rows(done)
    assert "SYNTHETIC" in done.stderr
    assert sorted((r["true_grade"], r["uplink"]) for r in results) == [
        (g, u) for g in range(5) for u in ("grpc", "mqtt")
    ]
    assert all(r["referable"] for r in results if r["true_grade"] >= 3)
    assert before["model"] != after["model"]
    assert after["sensitivity"] + after["specificity"] > before["sensitivity"] + before["specificity"]
    assert not list(tmp_path.glob("diascreen-demo-*"))
    assert not [p for p in psutil.process_iter(["cwd"]) if str(tmp_path) in (p.info["cwd"] or "")]
