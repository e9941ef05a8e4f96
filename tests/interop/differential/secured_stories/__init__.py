"""The stories that need an authorizer or logins."""

from differential.secured_stories import acls, logins, patterns
from differential.secured_stories.needs import NEEDS
from differential.story import Story

STORIES = [
    *(need.story() for need in NEEDS),
    *(it for file in (acls, logins, patterns) for it in vars(file).values() if type(it) is Story),
]
USERS = [patterns.CONSUMER, *(rights for need in NEEDS for rights in need.combinations())]
