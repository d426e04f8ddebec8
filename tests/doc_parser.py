"""Extraction of code blocks and shell commands from the README and the docs pages."""

import re
import shlex

from tests.servers import REPO_ROOT

README = REPO_ROOT / "README.md"
DOC_PAGES = [README, REPO_ROOT / "protocols" / "README.md", *sorted((REPO_ROOT / "docs").glob("*.md"))]
CODE_FENCE_PATTERN = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SHELL_LOOP_PATTERN = re.compile(r"for (\w+) in (.*); do\n(.*)\ndone")


def extract_code_blocks(page, *languages):
    """Return the text of each fenced block in `page` that is tagged with one of `languages`."""
    return [
        text
        for language, text in CODE_FENCE_PATTERN.findall(page.read_text("utf-8"))
        if language in languages
    ]


def extract_prose(page):
    """Return the text of `page` without its fenced blocks."""
    return CODE_FENCE_PATTERN.sub("", page.read_text("utf-8"))


def extract_shell_commands(page):
    """Return the argument list of each line in the shell blocks of `page`, with `for` loops unrolled."""

    def unroll_loop(loop):
        return "\n".join(loop[3].replace(f"${loop[1]}", value) for value in loop[2].split())

    script = SHELL_LOOP_PATTERN.sub(
        unroll_loop, "".join(extract_code_blocks(page, "sh", "bat")).replace("\\\n", " ")
    )
    return [arguments for line in script.splitlines() if (arguments := shlex.split(line, comments=True))]


def extract_cli_invocations(page):
    """Return the arguments of each `emospace` command in `page`, in a block or in inline code."""
    text = page.read_text("utf-8").replace("\\\n", " ")
    matches = re.findall(r"`emospace ([^`]*)`|^[ $]*emospace (.*)", text, re.MULTILINE)
    return [shlex.split(inline or line, comments=True) for inline, line in matches]
