"""What the docs show runs, and what they link to is there."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from program import BUILD, ROOT

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize(
    ("page", "language"),
    [
        pytest.param(page, language, id=f"{page.name}-{language}")
        for page in PAGES
        for language in ("sh", "python")
        if blocks(page, language)
    ],
)
def test_examples_run(page, language):
    shutil.copytree(ROOT / "examples", "examples")
    shell = ["bash", "-e"] if language == "sh" else [sys.executable]
    code = blocks(page, language).replace("tools/run", "talweg")
    path = {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
    done = subprocess.run(
        [*shell, "-c", code], env=os.environ | path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((.+?)\)", page.read_text())
    ]
    assert links
    for page, link in links:
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], link
