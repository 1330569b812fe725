import random
import shutil

import pytest

from support.archives import PACKERS, zipped
from support.sources import NOON, ndjson

NAMES = ["app.log.{n}", "app-2026-03-02-{n}.log", "app.{n}.log", "app-{n}.log", "app-2026-03-02T10-00-{n:02}.000.log"]


def write(path, numbers):
    with path.open("a") as file:
        file.write(ndjson({"ts": NOON, "n": n} for n in numbers))


@pytest.mark.parametrize("glob", ["app.log", "app*"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", [None, *PACKERS])
def test_every_line_is_read_once_whatever_the_log_is_rotated_to(source, tmp_path, glob, name, kind):
    it, log = source("file", path=glob, labels=[{"name": "n"}]), tmp_path / "app.log"
    chance, written = random.Random(f"{glob}{name}{kind}"), 1
    write(log, [0])
    it.pull()
    for n in range(1, 7):
        write(log, range(written, written := written + chance.randint(1, 3)))
        rotated = tmp_path / name.format(n=n)
        chance.choice([shutil.copy, shutil.move])(log, rotated)
        log.write_text("")
        if kind:
            rotated.with_name(f"{rotated.name}.{kind}").write_bytes(PACKERS[kind](rotated.read_bytes()))
            assert chance.random() < 0.7 or it.pull() is None  # Both exist for a moment.
            rotated.unlink()
        assert chance.random() < 0.5 or it.pull() is None
    assert it.pull() is None
    assert sorted(int(event.labels["n"]) for event in it.events) == list(range(written))
    assert (it.count("file"), it.problems) == ({"app.log": written}, [])


@pytest.mark.parametrize(
    ("glob", "files"), [("worker.log", {"worker.log": 2}), ("*.log", {"worker.log": 2, "worker-1.log": 3})]
)
def test_another_processs_numbered_log_is_no_rotation(source, tmp_path, glob, files):
    it = source("file", path=glob)
    write(tmp_path / "worker.log", [0])
    it.pull()
    write(tmp_path / "worker-1.log", [0, 5])
    it.pull()
    write(tmp_path / "worker-1.log", [6])
    write(tmp_path / "worker.log", [1])
    it.pull()
    assert it.count("file") == files


def test_another_processs_archive_is_no_rotation(source, tmp_path):
    it = source("file", path="worker.log")
    write(tmp_path / "worker.log", [0])
    it.pull()
    (tmp_path / "worker-1.log.1.gz").write_bytes(PACKERS["gz"](b"{}\n"))
    assert (it.pull(), len(it.events)) == (None, 1)


def test_a_log_that_is_packed_and_never_started_again_is_read_to_its_end(source, tmp_path):
    it = source("file", path="*.log")
    write(tmp_path / "other.log", [9])
    write(log := tmp_path / "app.log", [0])
    it.pull()
    write(log, [1])
    (tmp_path / "app.log.xz").write_bytes(PACKERS["xz"](log.read_bytes()))
    log.unlink()
    it.pull()
    assert it.count("file") == {"app.log": 2, "other.log": 1}


@pytest.mark.parametrize(
    ("data", "why"), [(bytes(range(256)), "binary"), (zipped({"a": "1", "b": "2"}), "several files")]
)
def test_a_file_that_is_not_one_text_is_a_problem_and_the_rest_is_read(source, tmp_path, data, why):
    (tmp_path / "a.log").write_bytes(data)
    (tmp_path / "b.log").write_text("2026-03-02 12:00:00 up\n")
    it = source("file", path="*.log", format="text")
    assert (it.pull(), it.texts) == (None, ["up"])
    assert [why in problem.text and "a.log" in problem.text for problem in it.problems] == [True]
