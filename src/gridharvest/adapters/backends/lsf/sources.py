"""Follow LSF's accounting file."""

from typing import Literal

from gridharvest.adapters.backends.lsf.formats import ACCOUNTING
from gridharvest.adapters.fetching.following.source import FollowedSource


class LsfSource(FollowedSource):
    example = """\
- name: lsf-cluster
  type: lsf
  path: /opt/lsf/work/cluster1/logdir/lsb.acct
"""
    formats = (ACCOUNTING,)

    type: Literal["lsf"]


SOURCES = [LsfSource]
