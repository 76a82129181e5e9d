# SPDX-License-Identifier: MIT
"""usage: scratch.py NAME DIRECTORY

Makes scratch files whose names start with NAME-made, and files with NAME-kept that are not its own or
not scratch. /dev/shm/NAME-kept exists already.
"""
import ctypes
import os
import sys

libc = ctypes.CDLL(None)
name, directory = sys.argv[1:]


def temporary(start):
    template = ctypes.create_string_buffer(f"{start}XXXXXX".encode())
    assert libc.mkstemp(template) >= 0
    return template.value


for suffix in "made", "kept":
    assert libc.shm_open(f"/{name}-{suffix}".encode(), os.O_CREAT | os.O_RDWR, 0o600) >= 0
temporary(f"/tmp/{name}-made")
temporary(f"{directory}/{name}-kept")

# Another file has taken this one's name.
replaced = temporary(f"/tmp/{name}-kept")
os.unlink(replaced)
os.close(os.open(replaced, os.O_CREAT))
