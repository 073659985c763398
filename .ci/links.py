"""Checks each relative link and anchor in the Markdown files, and each page that a file names."""

import re
import subprocess
import sys
from pathlib import Path


def git(*arguments: str) -> list[str]:
    return subprocess.check_output(["git", *arguments], text=True).splitlines()


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.S | re.M)


def anchors(page: Path) -> list[str]:
    """Those that GitHub makes of the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        for heading in headings
    ]


def main() -> None:
    links = []
    for page in map(Path, git("ls-files", "*.md")):
        for link in re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose(page)):
            name, _, anchor = link.partition("#")
            if ":" not in name:
                links.append((str(page), page.parent / name if name else page, anchor))
    for line in git("grep", "-oE", r"docs/[a-z0-9/-]+\.md", "--", ":!*.md"):
        source, name = line.split(":")
        links.append((source, Path(name), ""))

    faults = []
    for source, target, anchor in links:
        if not target.exists():
            faults.append(f"{source}: there is no {target}")
        elif anchor and anchors(target).count(anchor) != 1:
            faults.append(f"{source}: {target} has no heading #{anchor}, or several")
    listed = {target for source, target, _ in links if source == "README.md"}
    unlisted = set(map(Path, git("ls-files", "docs/*.md"))) - listed
    faults += [f"README.md does not list {page}" for page in sorted(unlisted)]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(links)} links lead somewhere")


main()
