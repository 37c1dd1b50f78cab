"""Read `condor_userprio -long`, with or without `-modular`: each user's priority factor, ceiling and floor."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from gridharvest.adapters.backends.htcondor.rules.configuration import Settings
from gridharvest.adapters.backends.htcondor.rules.negotiator import unevaluated
from gridharvest.adapters.backends.htcondor.rules.slots import QuotaUnit
from gridharvest.adapters.inputs import Input
from gridharvest.adapters.rules import Limit, Listing, Rule, Share, Unmodelled
from gridharvest.common.errors import InputError

SIGNS = re.compile(r"^(?:NumSubmittors|IsAccountingGroup\d*|PriorityFactor\d*) = ", re.MULTILINE)
NO_GROUP = "<none>"
# Without -modular there is one ad, in which each attribute ends in the number of its user or group.
_ATTRIBUTE = re.compile(r"([A-Za-z]+)(\d*) = (.*)")
_LARGEST = 1e12


@dataclass
class Customer:
    """What the accountant knows of a user or a group."""

    origin: str
    values: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The text of each attribute, and its line."""

    def text(self, name: str) -> str:
        return self.values.get(name, ("",))[0].strip('"')

    def number(self, name: str) -> float:
        """Return a value that must be there. Raises `InputError` if it is not, or is no number."""
        if name not in self.values:
            line = self.values["Name"][1]
            raise InputError(f"{self.origin}, line {line}: this name has no {name}; was the output cut short?")
        text, line = self.values[name]
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not -1 <= number < math.inf:
            raise InputError(f"{self.origin}, line {line}: {name} is {text[:40]!r}, not a number")
        return min(number, _LARGEST)


@dataclass(frozen=True)
class Accounts:
    origin: str
    users: list[Customer]
    groups: list[Customer]


def read(source: Input) -> Accounts:
    found: dict[tuple[int, str], Customer] = defaultdict(lambda: Customer(source.name))
    ad = 0
    for number, line in enumerate("".join(source.text_blocks()).splitlines(), 1):
        if attribute := _ATTRIBUTE.fullmatch(line.strip()):
            name, suffix, text = attribute.groups()
            found[0 if suffix else ad, suffix].values[name] = (text, number)
        elif not line.strip():
            ad += 1
    if any("IsAccountingGroup" in each.values and not each.text("Name") for each in found.values()):
        raise InputError(f"{source.name}: a user or group has no Name; was the output cut short?")
    named = [each for each in found.values() if each.text("Name") not in ("", NO_GROUP)]
    users = [each for each in named if "@" in each.text("Name")]
    return Accounts(source.name, users, [each for each in named if each.text("IsAccountingGroup") == "true"])


def user_listing(accounts: Accounts, settings: Settings, unit: QuotaUnit) -> Listing:
    """Return the rules of the users who are treated unlike a new one, so that a new user changes nothing."""
    rules = [rule for user in accounts.users for rule in _user_rules(user, settings, unit)]
    return Listing("users", accounts.origin, [*rules, *unevaluated(settings)])


def _user_rules(submitter: Customer, settings: Settings, unit: QuotaUnit) -> Iterator[Rule]:
    user = submitter.text("Name").rpartition("@")[0]
    group = submitter.text("AccountingGroup")
    account = None if group in ("", NO_GROUP) else group
    if user.startswith(f"{settings.text('NICE_USER_ACCOUNTING_GROUP_NAME') or 'nice-user'}."):
        yield Unmodelled(setting="NICE_USER_PRIO_FACTOR")
        return
    if account and user.lower().startswith(f"{account.lower()}."):
        user = user[len(account) + 1 :]
    factor = submitter.number("PriorityFactor")
    usual = settings.number(f"GROUP_PRIO_FACTOR_{group}") or settings.number("DEFAULT_PRIO_FACTOR") or 1000.0
    if factor > 0 and not math.isclose(factor, usual):
        # Slots go to users in inverse proportion to usage times factor. As usage follows the slots, that settles
        # where slots go with the inverse square root of the factor.
        shares = float(f"{math.sqrt(usual / factor):.4g}")
        yield Share(account=account, user=user, shares=shares, priority_factor=factor)
    if "Ceiling" in submitter.values and (ceiling := int(submitter.number("Ceiling"))) >= 0:
        if unit:
            yield Limit(account=account, user=user, resource=unit, most=ceiling)
        else:
            yield Unmodelled(setting="Ceiling in units of SLOT_WEIGHT", account=account, user=user)
    if "Floor" in submitter.values and (floor := int(submitter.number("Floor"))) > 0:
        yield Unmodelled(setting="Floor", value=str(floor), account=account, user=user)
