"""The manual's pages: their examples, links and anchors."""

import re
import shlex
from collections import Counter
from itertools import pairwise

from markdown_it import MarkdownIt

from tests.conftest import ROOT

PAGES = sorted(str(page.relative_to(ROOT)) for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")))
PROGRAMS = ("edge-agent", "cloud-trainer", "hospital-gateway")
SHELLS = ("sh", "bash", "shell")


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def inline(page, *kinds):
    return [part for token in tokens(page) for part in token.children or () if part.type in kinds]


def examples(page):
    """Each fenced block's language, its text, and whether it may be run: not if it is marked `no-run`."""
    for token in tokens(page):
        if token.type == "fence" and (info := token.info.split()):
            yield info[0], token.content, "no-run" not in info


def commands(block):
    """Each simple command's words, without its variables and redirections, or the brackets of its options."""
    for line in block.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words, redirected = [], False
        for word in [*lexer, ";"]:
            if word in (";", "&", "&&", "|", "||"):
                if words:
                    yield words
                words, redirected = [], False
            elif redirected := redirected or word in ("<", ">", ">>", ">&"):
                continue
            elif words or not re.match(r"\w+=", word):
                words.append(re.sub(r"^\[?([\w.-]+)\]?$", r"\1", word))


def links(page):
    return [part.attrs.get("href") or part.attrs["src"] for part in inline(page, "link_open", "image")]


def anchors(page):
    """As GitHub makes them."""
    found, seen = tokens(page), Counter()
    for opening, heading in pairwise(found):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1
