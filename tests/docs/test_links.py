"""Every relative link of the manual leads to a file, and every anchor to a heading."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from tests.support.manual import PAGES
from tests.support.paths import ROOT


def nodes(path):
    return SyntaxTreeNode(MarkdownIt().enable("table").parse(path.read_text("utf-8"))).walk()


def anchors(path):
    """The anchors that GitHub gives a page's headings."""
    titles = (node.children[0].content for node in nodes(path) if node.type == "heading")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(path):
    for node in nodes(path):
        if node.type in ("link", "image"):
            address = node.attrs["href" if node.type == "link" else "src"]
            scheme, _, file, _, anchor = urlsplit(unquote(address))
            target = path.parent / file if file else path
            if not scheme and (not target.exists() or (anchor and anchor not in anchors(target))):
                yield address


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_the_links_of_a_page_lead_somewhere(page):
    assert list(broken_links(ROOT / page)) == []


def test_a_missing_file_or_heading_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Why: `cbo`\n[a](#why-cbo) [b](page.md#how) [c](absent.md) ![d](absent.png)")
    assert list(broken_links(page)) == ["page.md#how", "absent.md", "absent.png"]


def test_the_readme_links_to_every_page():
    linked = {node.attrs["href"] for node in nodes(ROOT / "README.md") if node.type == "link"}
    assert set(PAGES) - linked == {"README.md"}
