"""What a server's process and its workers use, added up."""

from pathlib import Path

import psutil


def cpu_seconds(server):
    """With those of the workers that have ended."""
    return sum(sum(each.cpu_times()[:4]) for each in _family(server))


def megabytes(server):
    """Resident now."""
    return round(sum(each.memory_info().rss for each in _family(server)) / 1e6)


def peak_megabytes(server):
    """Pages that the processes share count for each."""
    statuses = [Path(f"/proc/{each.pid}/status").read_text() for each in _family(server)]
    return round(sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024 / 1e6)


def _family(server):
    process = psutil.Process(server.process.pid)
    return [process, *process.children(recursive=True)]
