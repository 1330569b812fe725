def test_presets_need_no_catalog(cli):
    rows = cli("presets", "--json").rows
    assert [(row["name"], row["verdicts"]) for row in rows] == [
        ("triage", ["investigate"]),
        ("rca", ["rca", "resolved"]),
        ("first-look", []),
    ]
    assert all(row["prompt"] in cli("presets").out for row in rows)


def test_one_preset_is_printed_bare(cli):
    assert cli("presets", "rca").out.startswith("You are")


def test_an_unknown_preset_is_a_mistake(cli):
    finished = cli("presets", "rac")
    assert (finished.code, finished.err) == (2, "unknown preset 'rac'; did you mean 'rca'?\n")
