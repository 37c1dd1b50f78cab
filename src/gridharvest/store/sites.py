"""The `sites` table. For a site that the configuration describes, it overrules log headers."""

from collections.abc import Sequence
from dataclasses import asdict

from gridharvest.adapters.contract import SiteFacts
from gridharvest.store.publication import Draft
from gridharvest.store.small_tables import load_rows, replace_rows


def merge_site_headers(draft: Draft, sites: Sequence[SiteFacts]) -> None:
    if not sites:
        return
    newest = {(facts.site, facts.valid_from): facts for facts in sites}
    load_rows(draft, "site_facts", [asdict(facts) | {"configured": False} for facts in newest.values()])
    replace_rows(
        draft, "site_facts", "NOT configured AND hash(site, valid_from) IN (SELECT hash(site, valid_from) FROM wanted)"
    )


def replace_configured_sites(draft: Draft, sites: Sequence[SiteFacts]) -> None:
    load_rows(draft, "site_facts", [asdict(facts) | {"configured": True} for facts in sites])
    replace_rows(draft, "site_facts", "configured")
