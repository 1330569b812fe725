import pytest

from support.archives import PACKERS

STAMPS = {"dated": "2026-03-02 12:00:{:02} ", "clock": "12:00:{:02} ", "none": ""}


def log(count, stamp="dated"):
    return "".join(f"{STAMPS[stamp].format(n)}INFO step {n // 2}\n" for n in range(count)).encode()


@pytest.mark.parametrize("stamp", STAMPS)
@pytest.mark.parametrize(
    "name", ["app.log", "app.log.1", "app.log.2.zst", "app-2026-03-02-1.log.gz", "old/app.1.log", "bundle.zip"]
)
def test_a_file_that_grew_and_was_rotated_adds_only_its_new_lines(source, tmp_path, stamp, name):
    (tmp_path / "old").mkdir()
    it = source(format="text")
    it.load(log(5, stamp), "app.log")
    receipt = it.load(PACKERS.get(name.rpartition(".")[2], bytes)(log(9, stamp)), name)
    assert (receipt.accepted, receipt.duplicates, len(it.events)) == (4, 5, 9)


@pytest.mark.parametrize("names", [("web-1.log", "web-2.log"), ("web-1", "web-2"), ("a/app.log", "b/app.log")])
def test_two_hosts_logs_may_start_alike(source, tmp_path, names):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    it = source(format="text")
    assert [it.load(log(count), name).accepted for count, name in zip((3, 4), names, strict=True)] == [3, 4]


def test_a_new_runs_log_without_times_may_start_like_the_last(source):
    it = source(format="text")
    assert [it.load(f"start\nload\n{end}\n", "job.log").accepted for end in ("done", "failed")] == [3, 3]
