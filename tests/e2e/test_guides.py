"""Follows each guide in a shell, as a reader would."""

import pytest

from support.manual import ROOT, follow


@pytest.mark.parametrize("guide", ["failed-deploys", "crash-loops", "filling-disk"])
def test_a_guide_prints_what_it_shows(guide, tmp_path):
    shown, printed = zip(*follow(ROOT / f"docs/guides/{guide}.md", tmp_path), strict=True)
    assert printed == shown
