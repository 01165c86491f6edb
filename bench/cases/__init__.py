"""The groups, in the order in which they run."""

from . import (balancer, broken_link, clean_link, clone_cpu, clone_time, files, growth, health,
               link, ls_remote, scale, silent_host, slow_clients, throttled)

GROUPS = (broken_link.GROUP, broken_link.CPU, clean_link.GROUP, clone_cpu.STATIC, clone_cpu.BACKEND,
          clone_time.GROUP, ls_remote.GROUP, files.PLAIN, files.INTERCEPTED, link.GROUP,
          slow_clients.GROUP, silent_host.GROUP, health.GROUP, scale.GROUP, growth.GROUP,
          balancer.GROUP, throttled.GROUP)
