"""The scoreboard's page and chart follow from its table."""

from pathlib import Path
from xml.etree import ElementTree

from programs import ROOT, run, script

TABLE = (ROOT / "docs/scoreboard.tsv").read_text()


def make_page(table: str) -> tuple[str, set[str | None]]:
    """Gives the page, and the texts in the chart."""
    Path("scoreboard.tsv").write_text(table)
    result = run(*script("bench/scoreboard_page.py", "matplotlib"), "scoreboard.tsv")
    assert result.returncode == 0, result.stderr
    texts = ElementTree.parse("scoreboard.svg").findall(".//{*}text")
    return Path("scoreboard.md").read_text(), {text.text for text in texts}


def test_the_published_page_is_up_to_date() -> None:
    page, texts = make_page(TABLE)
    assert page == (ROOT / "docs/scoreboard.md").read_text()
    names = [line.split("\t")[0] for line in TABLE.splitlines() if "\tok\t" in line]
    assert names
    assert texts.issuperset(names)


def test_rows_that_lose_fail_or_have_no_peer_are_shown() -> None:
    notes = [line for line in TABLE.splitlines() if line.startswith("#")]
    header, first, *_ = TABLE.splitlines()[len(notes) :]
    base = dict(zip(header.split("\t"), first.split("\t"), strict=True))
    rows = [
        base | {"name": "slow", "speedup": "0.3"},
        base | {"name": "wrong", "status": "WRONG", "ms": "-", "gb_per_s": "-", "speedup": "-"},
        base | {"name": "alone", "speedup": "-"},
    ]
    page, texts = make_page("\n".join([*notes, header, *("\t".join(row.values()) for row in rows)]))
    summary = " ".join(page.split())
    assert "Slower than the best peer: 1 (`slow`)." in summary
    assert "Wrong or not run: 1 (`wrong`). Without a peer's time: 1." in summary
    assert texts >= {"0.30x", "1/4", "WRONG", "no peer"}
