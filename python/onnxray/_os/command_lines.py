"""Command lines as the users of this system write them."""

import re
import shlex
import sys

_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\-]+")


def split(line: str) -> list[str]:
    """Quotes group words. On Windows a backslash is part of a path, and escapes nothing."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    return list(words)


def _quoted_for_windows(word: str) -> str:
    """Unlike ``subprocess.list2cmdline``, this also quotes what a shell acts on, such as ``<``."""
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    # Backslashes count as escapes only before a quote, which may be the closing one.
    doubled = re.sub(r'\\+(?="|\Z)', lambda found: found[0] * 2, word)
    return '"' + doubled.replace('"', '\\"') + '"'


def join(words: list[str]) -> str:
    return " ".join(map(_quoted_for_windows if sys.platform == "win32" else shlex.quote, words))
