"""The `limited` fixture: memory cgroups below our own, in which the kernel really kills.

group = limited(200 * MIB)
call(*group.prefix, sidelight, "run", "--", python, "job.py")
group.kills()
"""

import contextlib
import os

import pytest

from cgroups import Group, own_memory_cgroup

MIB = 1 << 20


@pytest.fixture
def limited():
    """limited(BYTES or None, parent=None) makes a cgroup, which is emptied and removed later."""
    own, unified = own_memory_cgroup()
    if not os.access(own, os.W_OK):
        pytest.skip("we may not make a memory cgroup; run as root")
    if unified and "memory" not in (own / "cgroup.subtree_control").read_text().split():
        pytest.skip("our cgroup does not pass the memory controller on")
    with contextlib.ExitStack() as stack:

        def make(limit, parent=None):
            group = Group(parent.folder if parent else own, unified, limit)
            stack.callback(group.remove)
            return group

        yield make
