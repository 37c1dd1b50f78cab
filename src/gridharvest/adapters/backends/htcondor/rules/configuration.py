"""Read HTCondor's settings, from `condor_config_val -dump` or `-summary` or from plain configuration files."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from gridharvest.adapters.inputs import Input
from gridharvest.common.errors import InputError

HEADING = re.compile(r"^# (?:Configuration from|condor_config_val)", re.MULTILINE)
USUAL_SETTINGS = re.compile(
    r"^[ \t]*(?:CONDOR_HOST|DAEMON_LIST|GROUP_NAMES|GROUP_QUOTA_[\w.-]+|NEGOTIATOR_INTERVAL|PRIORITY_HALFLIFE)[ \t]*=",
    re.MULTILINE | re.IGNORECASE,
)
_ASSIGNMENT = re.compile(r"([\w.+-]+)\s*(@?)=\s*(.*)")
_DIRECTIVE = re.compile(r"(if|include)\b", re.IGNORECASE)
_TEMPLATE = re.compile(r"use\s+policy\s*:\s*(\w+)", re.IGNORECASE)
_MACRO = re.compile(r"\$\(([\w.-]+)(?::([^()]*))?\)")
_MOST_MACROS = 100
_LONGEST_VALUE = 2**20
_ARITHMETIC = re.compile(r"[\d\s.eE()*/+-]{1,200}")
_LARGEST = 1e12
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    # As in C, the quotient of whole numbers is whole.
    ast.Div: lambda left, right: left // right if isinstance(left + right, int) else left / right,
}


@dataclass
class Settings:
    """The negotiator's settings by name, in any letter case. Those that cannot be worked out go to `unevaluated`."""

    origin: str
    values: dict[str, str] = field(default_factory=dict)
    """The text of each, by its name in upper case."""
    policy_templates: list[str] = field(default_factory=list)
    unevaluated: set[str] = field(default_factory=set)

    def text(self, name: str) -> str:
        """Return the value with its macros expanded. It is empty if the setting is not there."""
        text = self._unexpanded(name)
        for _ in range(_MOST_MACROS):
            macro = _MACRO.search(text)
            if not macro:
                return text.strip()
            text = text.replace(macro[0], self._unexpanded(macro[1]) or macro[2] or "")
            if len(text) > _LONGEST_VALUE:
                break
        raise InputError(f"{self.origin}: the macros in {name} refer to each other without end")

    def words(self, name: str) -> list[str]:
        return self.text(name).replace(",", " ").split()

    def number(self, name: str) -> float | None:
        """Return a value that is a number or plain arithmetic, or None."""
        text = self.text(name)
        if not text:
            return None
        try:
            number = _arithmetic(ast.parse(text, mode="eval").body) if _ARITHMETIC.fullmatch(text) else -1
        except (SyntaxError, ValueError, ArithmeticError):
            number = -1
        if 0 <= number <= _LARGEST:
            return float(number)
        self.unevaluated.add(name)
        return None

    def is_on(self, name: str, default: bool) -> bool:
        text = self.text(name).lower()
        if text and text not in _TRUTHS:
            self.unevaluated.add(name)
        return _TRUTHS.get(text, default)

    def _unexpanded(self, name: str) -> str:
        return self.values.get(f"NEGOTIATOR.{name.upper()}", self.values.get(name.upper(), ""))


def read(sources: Sequence[Input]) -> Settings:
    """Return the settings of all `sources`. As in HTCondor, a later one overrides an earlier one."""
    settings = Settings(", ".join(source.name for source in sources))
    for source in sources:
        lines = _joined_lines(source)
        for number, line in lines:
            if assignment := _ASSIGNMENT.fullmatch(line):
                name, is_long, text = assignment.groups()
                if is_long:
                    text = _text_until(f"@{text}", lines)
                earlier = settings.values.get(name.upper(), "")
                settings.values[name.upper()] = _with_earlier_value(name, text, earlier)
            elif template := _TEMPLATE.match(line):
                settings.policy_templates.append(template[1])
            elif directive := _DIRECTIVE.match(line):
                raise InputError(
                    f"{source.name}, line {number}: `{directive[1]}` is not followed; "
                    "save the output of condor_config_val -negotiator -dump -expand instead"
                )
    return settings


def _joined_lines(source: Input) -> Iterator[tuple[int, str]]:
    """Yield each line but the comments with its number. One that ends in a backslash goes on in the next."""
    begun = ""
    for number, whole_line in enumerate("".join(source.text_blocks()).splitlines(), 1):
        line = whole_line.strip()
        if line.startswith("#"):
            continue
        if line.endswith("\\"):
            begun += line[:-1]
        else:
            yield number, begun + line
            begun = ""


def _text_until(closing: str, lines: Iterator[tuple[int, str]]) -> str:
    parts = []
    for _, line in lines:
        if line == closing:
            break
        parts.append(line)
    return " ".join(parts)


def _with_earlier_value(name: str, text: str, earlier: str) -> str:
    """Expand a setting's references to itself, as in `GROUP_NAMES = $(GROUP_NAMES), physics`."""
    expanded = _MACRO.sub(lambda macro: earlier if macro[1].upper() == name.upper() else macro[0], text)
    return expanded[: _LONGEST_VALUE + 1]


def _arithmetic(node: ast.expr) -> float:
    """Return the value of numbers that +, -, * and / join. Raises `ValueError` for anything else."""
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return number
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_arithmetic(left), _arithmetic(right))
    raise ValueError("not arithmetic")
