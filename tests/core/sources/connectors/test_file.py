import gzip
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from prefect_triage.core.sources.files import following
from prefect_triage.core.sources.limits import LINE_BYTES
from support.sources import NOON, scripted_server


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def numbers(it):
    return sorted(int(event.labels["n"]) for event in it.events)


def rotate(log, how):
    """As logrotate does, with `delaycompress`."""
    for older in sorted(log.parent.glob(f"{log.name}.*.gz"), key=lambda path: -int(path.suffixes[-2][1:])):
        older.rename(f"{log}.{int(older.suffixes[-2][1:]) + 1}.gz")
    if (first := log.with_name(f"{log.name}.1")).exists():
        (zipped := log.with_name(f"{log.name}.2.gz")).write_bytes(gzip.compress(first.read_bytes()))
        shutil.copystat(first, zipped)
        first.unlink()
    (shutil.copy if how == "copytruncate" else os.rename)(log, first)
    log.write_text("")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("how", ["rename", "copytruncate"])
@pytest.mark.parametrize("glob", ["app.log", "app.log*"])
@pytest.mark.parametrize("clock", ["running", "stopped"])
def test_every_line_is_read_once_through_any_rotations(source, tmp_path, monkeypatch, seed, how, glob, clock):
    """A file system's clock moves in steps. While it stands still, every write gets one time that is behind ours."""
    started = time.time() - 0.01
    monkeypatch.setattr(following, "_BLOCK", 64)
    it, log, chance, written = (
        source("file", path=glob, labels=[{"name": "n"}]),
        tmp_path / "app.log",
        random.Random(seed),
        0,
    )
    log.touch()
    it.pull()
    for step in chance.choices(["write", "rotate", "pull"], [4, 2, 2], k=30):
        if step == "write":
            count = chance.randint(1, 5)
            append(log, "".join(f'{{"ts": {NOON}, "n": {n}}}\n' for n in range(written, written + count)))
            written += count
            if clock == "stopped":
                os.utime(log, (started, started))
        elif step == "rotate":
            rotate(log, how)
        else:
            assert it.pull() is None
    assert it.pull() is None
    assert numbers(it) == list(range(written))
    assert it.count("file") == {"app.log": written}


def test_a_file_that_is_rewritten_with_the_same_size_and_time_is_read_again(source, tmp_path):
    it, log, now = source("file", path="app.log", labels=[{"name": "n"}]), tmp_path / "app.log", time.time()
    for n in (1, 2):
        log.write_text(f'{{"n": {n}}}\n')
        os.utime(log, (now, now))
        it.pull(now)
    assert numbers(it) == [1, 2]


def test_rotated_files_that_start_with_the_same_line_are_all_read(source, tmp_path):
    it, log = source("file", path="app.log", labels=[{"name": "n"}]), tmp_path / "app.log"
    append(log, '{"n": 0}\n')
    it.pull()
    append(log, '{"n": 1}\n')
    it.pull()
    log.rename(f"{log}.2")
    append(tmp_path / "app.log.1", '{"n": 0}\n{"n": 2}\n')
    log.touch()
    it.pull()
    assert numbers(it) == [0, 0, 1, 2]


def test_an_unrelated_file_with_a_logs_inode_is_not_read(source, tmp_path):
    it, log = source("file", path="app.log", labels=[{"name": "n"}]), tmp_path / "app.log"
    append(log, '{"n": 1}\n')
    it.pull()
    log.rename(tmp_path / "notes.json").write_text('{"n": 99}\n')
    append(log, '{"n": 2}\n')
    it.pull()
    assert numbers(it) == [1, 2]


def test_a_file_rotated_just_before_the_first_reading_stays_out_when_it_is_compressed(source, tmp_path):
    it, log = source("file", path="app.log", labels=[{"name": "n"}]), tmp_path / "app.log"
    for n in range(3):
        append(log, f'{{"n": {n}}}\n')
        rotate(log, "rename")
        it.pull()
    assert numbers(it) == [1, 2]


def test_a_truncated_file_is_read_from_its_start_even_when_it_has_regrown(source, tmp_path):
    it, log = source("file", path="*.csv", labels=[{"name": "n"}]), tmp_path / "a.csv"
    for content in ("n,m\n1,a\n", "n,m\n2,a\n3,a\n"):
        log.write_text(content)
        it.pull()
    append(log, "4,a\n5,a,extra\n")
    it.pull()
    assert numbers(it) == [1, 2, 3, 4]
    assert [(each.line, each.reason[:6]) for each in it.rejections] == [(5, "a.csv:")]


def test_a_copy_that_is_not_yet_truncated_doubles_nothing(source, tmp_path):
    it, log = source("file", path="app.log*", labels=[{"name": "n"}]), tmp_path / "app.log"
    append(log, '{"n": 1}\n')
    it.pull()
    append(log, '{"n": 2}\n')
    shutil.copy(log, tmp_path / "app.log.1")
    it.pull()
    log.write_text('{"n": 3}\n')
    it.pull()
    assert numbers(it) == [1, 2, 3]


def test_files_rotated_before_the_first_reading_stay_out(source, tmp_path):
    append(tmp_path / "app.log.1", '{"n": 0}\n')
    os.utime(tmp_path / "app.log.1", (NOON, NOON))
    append(tmp_path / "app.log", '{"n": 1}')
    it = source("file", path="app.log", labels=[{"name": "n"}])
    assert it.pull() is it.pull() is None
    assert numbers(it) == [1]


def test_half_a_line_and_half_a_trace_wait_for_the_rest(source, tmp_path):
    it, log = source("file", path="app.log", format="text"), tmp_path / "app.log"
    for piece in [
        "2026-03-02T12:00:00Z ERR",
        "OR failed\nTraceback (most recent call last):\n  File 'a'\n",
        "KeyError: 1\nlast",
    ]:
        append(log, piece)
        it.pull(log.stat().st_mtime + 1)
    assert it.texts == ["ERROR failed\nTraceback (most recent call last):\n  File 'a'\nKeyError: 1"]
    it.pull(time.time() + 600)
    assert [(event.at, event.text) for event in it.events[1:]] == [(NOON, "last")]


def test_a_trace_is_not_cut_where_a_block_ends(source, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "_BLOCK", 200)
    (tmp_path / "app.log").write_text(
        "2026-03-02T12:00:00Z ERROR failed\njava.io.IOException\n\tat a\n\tat b\n" * 50 + "end\n"
    )
    it = source("file", path="app.log", format="text")
    it.pull()
    assert sorted(text.count("\n") for text in it.texts) == [0] + [3] * 50


def test_an_endless_line_is_rejected_and_passed(source, tmp_path):
    (tmp_path / "app.log").write_bytes(b'{"n": 1}\n' + b"x" * 2 * LINE_BYTES + b'\n{"n": 2}\n')
    it = source("file", path="app.log", labels=[{"name": "n"}])
    assert it.pull() is it.pull() is None
    assert (numbers(it), [each.line for each in it.rejections]) == ([1, 2], [2])


def test_broken_lines_in_the_middle_never_stall_a_file(source, tmp_path):
    it = source("file", path="app.log", labels=[{"name": "n"}])
    for piece in ('{"n": 1}\n', '{"n": 2,\noops\n{"n": 3}\n'):
        append(tmp_path / "app.log", piece)
        assert it.pull() is None
    assert (numbers(it), [each.line for each in it.rejections]) == ([1, 3], [2, 3])


def test_another_connectors_cursor_is_not_used(source, tmp_path):
    with scripted_server(lambda *_: []) as url:
        assert source("http_poll", url=url).pull() is None
    append(tmp_path / "app.log", "{}\n")
    assert source("file", path="app.log").pull() is None


def test_missing_and_damaged_files_are_reported(source, tmp_path):
    it = source("file", path="logs/**/*", labels=[{"name": "n"}])
    assert "no file matches logs/**/*" in it.pull()
    (folder := tmp_path / "logs" / "web").mkdir(parents=True)
    (folder / "a.gz").write_bytes(gzip.compress(b"{}\n")[:-9])
    (folder / "b.log").write_text('{"n": 1}\n')
    assert "a.gz" in it.pull()
    assert numbers(it) == [1]


def test_runs_that_pull_at_once_store_each_line_once(source, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "_BLOCK", 256)
    monkeypatch.setattr("prefect_triage.core.sources.connectors.file._PAGE_BYTES", 256)
    (tmp_path / "app.log").write_text("".join(f'{{"n": {n}}}\n' for n in range(1000)))
    it = source("file", path="app.log", labels=[{"name": "n"}])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(it.pull, [None] * 4)) == [None] * 4
    assert numbers(it) == list(range(1000))
