"""Keeps freed tensors' memory in the process."""

import ctypes
import platform

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX = 1, -1, -4


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel; elsewhere, do nothing.

    Faulting those pages in again costs more than the elementwise work done on them. The setting holds for the whole
    process, so the commands make this call and importing the library does not.

    Example:
        >>> misgiving.keep_freed_memory()
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # never
        libc.mallopt(_M_MXFAST, 0)  # unmerged crumbs around aligned blocks would keep them from being reused
