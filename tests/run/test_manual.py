"""The manual's links, paths and cases are true."""

import re
import tomllib

import pytest
from manual import PAGES, ROOT, blocks, prose
from program import run

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

FOLDERS = "src|include|drivers|tests|benchmarks|inputs|jobs|examples|postprocess|cmake|docs|\\.ci"
# A path in backticks. One with capitals or a star stands for many.
PATH = re.compile(rf"`((?:{FOLDERS})/[a-z0-9_./]*|[a-z_/]+/[a-z_]+\.[ch]pp)`")


def anchors(page):
    titles = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    return [target.partition("#")[::2] for target in re.findall(r"\]\(([^):]+)\)", prose(page))]


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in links(page):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert {ROOT / name for name, _ in links(PAGES[0])} >= set(PAGES[1:])


@each_page
def test_named_files_exist(page):
    homes = [ROOT, ROOT / "src", ROOT / "include/fisherflow"]
    for path in PATH.findall(prose(page)):
        assert any((home / path).exists() for home in homes), path


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Those of each table, where NAME stands for any."""
    listing = run(tmp_path_factory.mktemp("keys"), "keys").output
    tables = re.findall(r"^\[([\w.]+)\](.*?)(?=^\[|\Z)", listing, re.MULTILINE | re.DOTALL)
    return {name: set(re.findall(r"^  (\w+)", text, re.MULTILINE)) for name, text in tables}


@each_page
def test_cases_have_known_keys_and_whole_ones_are_accepted(page, keys, tmp_path):
    for block in (block for block in blocks(page) if block.language == "toml"):
        case = tomllib.loads(block.text)
        for table, entries in case.items():
            name = next(name for name in keys if name.split(".")[0] == table)
            parts = entries if isinstance(entries, list) else [entries]
            # A table such as [domain.STATE] has its keys one level down.
            for part in entries.values() if "." in name else parts:
                assert "NAME" in keys[name] or set(part) <= keys[name], f"[{name}]\n{block.text}"
        is_whole = {"model", "initial", "time"} <= set(case) or "geodesic" in case
        if is_whole and ".csv" not in block.text:
            (tmp_path / "case.toml").write_text(block.text)
            assert (done := run(tmp_path, "check", "case.toml")).status == 0, done.errors
