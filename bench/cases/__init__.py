"""The groups, in the order in which they run. Each is a module here that defines `GROUP`."""

from . import broken_link, clean_link

GROUPS = (broken_link.GROUP, clean_link.GROUP)
