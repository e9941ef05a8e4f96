"""For every API, the rights that it needs and the requests that show it."""

from differential.secured_stories.needs import cluster, groups, records, topics, transactions
from differential.secured_stories.needs.table import NEEDS

__all__ = ["NEEDS", "cluster", "groups", "records", "topics", "transactions"]
