from pathlib import Path

from cloud_trainer.data.splits import mark


def test_a_file_is_read_once_until_it_changes(tmp_path, monkeypatch):
    file, reads = tmp_path / "photo", []
    monkeypatch.setattr(
        Path, "read_bytes", lambda path, read=Path.read_bytes: reads.append(path) or read(path)
    )
    file.write_bytes(b"one")
    first = mark(file)
    assert (mark(file), reads) == (first, [file])
    file.write_bytes(b"another")
    assert mark(file) != first
