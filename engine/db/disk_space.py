"""Whether the data folder's disk is full. The launcher asks, so this imports neither Django nor the database driver."""

import os
from pathlib import Path

LEAST_FREE_BYTES = 32 << 20  # PostgreSQL stops when it cannot make its next log file, and those are 16 MiB each.
REMEDY = "Make room on it, and Rulith goes on by itself."


def mount_point(folder: Path) -> Path:
    return next(each for each in [folder, *folder.parents] if os.path.ismount(each))


def free_bytes(folder: Path) -> int:
    """Of the disk that holds `folder`, or would hold it. One that can take no more files has none."""
    disk = os.statvfs(next(each for each in [folder, *folder.parents] if os.access(each, os.F_OK)))
    return 0 if disk.f_files and not disk.f_favail else disk.f_bavail * disk.f_frsize


def is_full(folder: Path) -> bool:
    return free_bytes(folder) < LEAST_FREE_BYTES


def full_message(folder: Path, remedy: str = REMEDY) -> str:
    return f"The disk at {mount_point(folder)}, which holds the data folder, is full. {remedy}"
