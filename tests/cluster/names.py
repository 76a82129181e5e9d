# SPDX-License-Identifier: MIT
"""On host 2 of a cluster of 3: each of libc's ways to a host's name and address."""
import ctypes
import errno
import os
import socket
import subprocess
import unittest
import uuid
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
ADDRESS = "127.77.0.3"
PACKED = socket.inet_aton(ADDRESS)


class Hostent(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("aliases", ctypes.POINTER(ctypes.c_char_p)),
                ("family", ctypes.c_int), ("length", ctypes.c_int),
                ("addresses", ctypes.POINTER(ctypes.c_void_p))]


def on(host, command):
    return subprocess.check_output(["softhca", "ssh", host, command], text=True)


class Names(unittest.TestCase):
    def test_own_name(self):
        self.assertEqual(socket.gethostname(), "host2")
        self.assertEqual(os.uname().nodename, "host2")
        self.assertEqual(socket.getfqdn(), "host2")
        for path in "/etc/hostname", "/proc/sys/kernel/hostname":
            self.assertEqual(Path(path).read_text(), "host2\n")

    def test_files_are_described(self):
        paths = ("/etc/hostname", "/etc/machine-id", "/var/lib/dbus/machine-id",
                 "/proc/sys/kernel/hostname", "/proc/sys/kernel/random/boot_id")
        self.assertEqual(len({os.stat(path).st_ino for path in paths}), len(paths))
        for path in paths:
            with open(path, "rb") as file:
                self.assertTrue(os.path.samestat(os.stat(path), os.fstat(file.fileno())))
                size = 0 if path.startswith("/proc/") else len(file.read())
            self.assertEqual(os.stat(path).st_size, size)

    def test_short_buffer(self):
        buffer = ctypes.create_string_buffer(b"......", 7)
        self.assertEqual(libc.gethostname(buffer, ctypes.c_size_t(5)), -1)
        self.assertEqual((ctypes.get_errno(), buffer.value), (errno.ENAMETOOLONG, b"host2."))
        size = ctypes.c_size_t(6)
        self.assertEqual(getattr(libc, "__gethostname_chk")(buffer, size, size), 0)
        self.assertEqual(buffer.value, b"host2")

    def test_getaddrinfo(self):
        found = socket.getaddrinfo("HOST3", 80, type=socket.SOCK_STREAM,
                                   flags=socket.AI_CANONNAME | socket.AI_ADDRCONFIG)
        self.assertEqual([entry[3:] for entry in found], [("host3", (ADDRESS, 80))])
        mapped = socket.getaddrinfo("host3", 80, socket.AF_INET6, flags=socket.AI_V4MAPPED)
        self.assertEqual(mapped[0][4][0], "::ffff:" + ADDRESS)
        for name, options in (("host4", {}), ("host3", {"family": socket.AF_INET6}),
                              ("host3", {"flags": socket.AI_NUMERICHOST})):
            with self.assertRaises(socket.gaierror) as caught:
                socket.getaddrinfo(name, 80, **options)
            self.assertEqual(caught.exception.errno, socket.EAI_NONAME)
        self.assertEqual(socket.gethostbyname("localhost"), "127.0.0.1")

    def test_getnameinfo(self):
        flags = socket.NI_NAMEREQD | socket.NI_NUMERICSERV
        for address in ADDRESS, "fd77::3":
            self.assertEqual(socket.getnameinfo((address, 80), flags), ("host3", "80"))
        self.assertEqual(socket.getnameinfo((ADDRESS, 80), socket.NI_NUMERICHOST)[0], ADDRESS)

    def check_entry(self, entry):
        self.assertEqual((entry.name, entry.aliases[0], entry.family, entry.addresses[1]),
                         (b"host3", None, socket.AF_INET, None))
        self.assertEqual(ctypes.string_at(entry.addresses[0], entry.length), PACKED)

    def test_hostent(self):
        for name, question in (("gethostbyname", (b"host3",)),
                               ("gethostbyname2", (b"host3", socket.AF_INET)),
                               ("gethostbyaddr", (PACKED, 4, socket.AF_INET))):
            getattr(libc, name).restype = ctypes.POINTER(Hostent)
            self.check_entry(getattr(libc, name)(*question).contents)

            entry, result, error = Hostent(), ctypes.c_void_p(), ctypes.c_int()
            buffer = ctypes.create_string_buffer(200)
            for size, status in (8, errno.ERANGE), (199, 0):
                self.assertEqual(status, getattr(libc, name + "_r")(
                    *question, ctypes.byref(entry), ctypes.byref(buffer, 1),
                    ctypes.c_size_t(size), ctypes.byref(result), ctypes.byref(error)))
                self.assertEqual(result.value, None if status else ctypes.addressof(entry))
            self.check_entry(entry)
        self.assertFalse(libc.gethostbyname(b"host4"))

    def test_tcp_by_name(self):
        with socket.create_server(("host2", 0)) as server:
            port = server.getsockname()[1]
            on("host3", f"bash -c 'uname -n >/dev/tcp/host2/{port}'")
            with server.accept()[0] as connection:
                self.assertEqual(connection.recv(100), b"host3\n")

    def test_ids(self):
        command = "cat /proc/sys/kernel/random/boot_id /etc/machine-id; hostid"
        ids = [on(host, command).split() for host in ("host1", "host2", "host3", "host3")]
        self.assertEqual(ids[2], ids[3])
        self.assertEqual(len({each for host in ids for each in host}), 9)
        for boot, machine, _ in ids:
            self.assertEqual((str(uuid.UUID(boot)), uuid.UUID(boot).version), (boot, 4))
            self.assertEqual(uuid.UUID(machine).hex, machine)


unittest.main()
