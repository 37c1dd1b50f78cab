"""The parts of a user's name by which people would know it again."""

import re
import unicodedata
from functools import cache

WORD = re.compile(r"[^\W\d_]+")
_COMMON_NAME = re.compile(r"(?<=CN=)[^/,]+")
_CAPITAL_INSIDE = re.compile(r"(?<=[a-z])(?=[A-Z])")
# These say what an account is for, not whose it is.
_ROLES = {"admin", "guest", "limited", "pilot", "prod", "proxy", "robot", "student", "test", "user", "usr"}
_SHORTEST_SURNAME = 5


def name_parts(name: str) -> set[str]:
    """Return the words of a user's name in lower case, with and without accents.

    For maria.garcia7 they are `maria` and `garcia`, and for mgarcia they include `garcia`.
    Of a certificate's subject only the common names count, and of an address or a Windows account not the domain.
    """
    personal = " ".join(_COMMON_NAME.findall(name)) or name.rpartition("\\")[2]
    personal = re.sub(r"@\S*", "", personal)
    words = {word.lower() for word in WORD.findall(f"{personal} {_CAPITAL_INSIDE.sub(' ', personal)}")} - _ROLES
    if len(words) == 1:
        # Such a name is often an initial and a surname.
        words |= {word[1:] for word in words if len(word) > _SHORTEST_SURNAME}
    return {spelling for word in words if len(word) > 1 for spelling in (word, folded(word))}


def folded(text: str) -> str:
    """Return the text in lower case and without accents. Each letter keeps its position."""
    return text.lower() if text.isascii() else "".join(map(_plain_letter, text))


@cache
def _plain_letter(letter: str) -> str:
    base = unicodedata.normalize("NFKD", letter)[0]
    return (base if base.isascii() else letter).lower()[0]
