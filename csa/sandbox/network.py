"""The sandbox's own network: the listeners that lead out of it, and what commands try to reach in vain.

A test that finds no server may skip itself without a word. So refusals are read off the sandbox's loopback, where a
connection that nobody takes and a query for a name both leave a packet.
"""

import os
import re
import socket
import struct
from contextlib import suppress

from csa.sandbox import kernel
from csa.sandbox.kernel import JUMP_IF_ANY, JUMP_IF_EQUAL, KEEP_BITS, LOAD_BYTE, LOAD_HALF, RETURN
from csa.system.files import read_regular, write_file

# What a socket is for. That of an allowed port goes by the port's number.
PROXY, REPLIES, QUERIES = "proxy", "replies", "queries"
LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
# What a raw socket of each family puts before the protocol's own header.
HEADER_BYTES = {socket.AF_INET: 20, socket.AF_INET6: 0}
SO_ATTACH_FILTER = 26
DNS_PORT = 53
TCP_FLAGS, RESET, ACCEPTED = 13, 0x04, 0x12
# From the start of a UDP packet to the name that it asks for.
NAME_OFFSET = 8 + 12
PACKET_BYTES = 512
HOST_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)+")
# The lines of ~/.npmrc that say where packages come from, unless the address holds a password.
NPM_REGISTRY = re.compile(rb"^[ \t]*(?:@[\w.-]+:)?registry[ \t]*=[^@\n]*$", re.MULTILINE)


def open_sockets(ports: list[int], *, has_proxy: bool) -> list[tuple[str, socket.socket]]:
    """Call in the new network namespace."""
    sockets = []
    for port in ports:
        sockets.append((str(port), socket.create_server(("127.0.0.1", port))))
        with suppress(OSError):  # The kernel may have no IPv6.
            sockets.append((str(port), socket.create_server(("::1", port), family=socket.AF_INET6)))
    if has_proxy:
        sockets.append((PROXY, socket.create_server(("127.0.0.1", 0))))
    # Without raw sockets, the refusals only go unnamed.
    with suppress(OSError):
        to_resolver = [(LOAD_HALF, 0, 0, HEADER_BYTES[socket.AF_INET] + 2), (JUMP_IF_EQUAL, 0, 1, DNS_PORT)]
        sockets.append((QUERIES, _raw_socket(socket.AF_INET, socket.IPPROTO_UDP, to_resolver)))
        for family, start in HEADER_BYTES.items():
            is_reset = [(LOAD_BYTE, 0, 0, start + TCP_FLAGS), (JUMP_IF_ANY, 2, 0, RESET)]
            is_accepted = [(KEEP_BITS, 0, 0, ACCEPTED), (JUMP_IF_EQUAL, 0, 1, ACCEPTED)]
            sockets.append((REPLIES, _raw_socket(family, socket.IPPROTO_TCP, [*is_reset, *is_accepted])))
    return sockets


def _raw_socket(family: int, protocol: int, test: list[tuple[int, int, int, int]]) -> socket.socket:
    """It gets a copy of each packet for which `test` ends without skipping an instruction."""
    raw = socket.socket(family, socket.SOCK_RAW, protocol)
    instructions, request = kernel.bpf_program([*test, (RETURN, 0, 0, PACKET_BYTES), (RETURN, 0, 0, 0)])
    raw.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, request)
    del instructions
    return raw


def resolver_files(folder: str) -> dict[str, str]:
    """Files to show in place of the machine's, so that every outside name is asked for on the sandbox's loopback."""
    local = re.findall(rb"^[ \t]*(?:127\.|::1\s|0\.0\.0\.0\s).*\n?", read_regular("/etc/hosts"), re.MULTILINE)
    own_name = b"\n127.0.1.1 %s\n" % os.fsencode(os.uname().nodename)
    binds = {}
    for name, content in (("resolv.conf", b"nameserver 127.0.0.1\nsearch .\n"), ("hosts", b"".join(local) + own_name)):
        real = os.path.realpath(f"/etc/{name}")
        if os.path.isfile(real):
            binds[real] = f"{folder}/{name}"
            write_file(binds[real], content)
    return binds


def proxy_variables(port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    variables = {"YARN_HTTP_PROXY": url, "YARN_HTTPS_PROXY": url, "NODE_USE_ENV_PROXY": "1"}
    for name, value in (("http", url), ("https", url), ("all", url), ("no", "localhost,127.0.0.1,::1")):
        variables[f"{name}_proxy"] = variables[f"{name}_proxy".upper()] = value
    java = [f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https")]
    variables["JAVA_TOOL_OPTIONS"] = " ".join(java)
    return variables


def npm_variables(home: str, copy: str) -> dict[str, str]:
    """~/.npmrc is hidden for its tokens, and npm would lose the user's registry with it."""
    registries = NPM_REGISTRY.findall(read_regular(f"{home}/.npmrc"))
    if not registries:
        return {}
    write_file(copy, b"\n".join([*registries, b""]))
    return {"NPM_CONFIG_USERCONFIG": copy}


class Traffic:
    """What commands have tried on the sandbox's loopback."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._unanswered: set[int] = set()
        self._served = {DNS_PORT}

    def read(self, purpose: str, raw: socket.socket) -> None:
        """Takes the packets that are waiting, up to a bound, since a command can send them without end."""
        with suppress(BlockingIOError):
            for _ in range(1000):
                packet = raw.recv(PACKET_BYTES, socket.MSG_DONTWAIT)[HEADER_BYTES[raw.family] :]
                if purpose == QUERIES:
                    self._note_query(packet)
                else:
                    self._note_reply(packet)

    def take_names(self) -> list[str]:
        """The hosts that were looked up since the last call."""
        names, self._names = self._names, set()
        return sorted(names)

    def take_refused_ports(self) -> list[int]:
        """Those that were tried since the last call, and that have a server outside the sandbox but none in it."""
        ports, self._unanswered = self._unanswered - self._served, set()
        if not ports:
            return []
        return sorted(ports & _listening_ports())

    def _note_reply(self, packet: bytes) -> None:
        port, _, sequence = struct.unpack_from("!HHI", packet)
        if not packet[TCP_FLAGS] & RESET:
            self._served.add(port)
        elif sequence == 0:
            # Any other reset ends a connection that was made.
            self._unanswered.add(port)

    def _note_query(self, packet: bytes) -> None:
        labels = []
        rest = packet[NAME_OFFSET:]
        while rest and (length := rest[0]):
            labels.append(rest[1 : 1 + length])
            rest = rest[1 + length :]
        name = b".".join(labels).decode("ascii", "replace").lower()
        if HOST_NAME.fullmatch(name) and not name.endswith((".arpa", ".localhost")) and len(self._names) < 100:
            self._names.add(name)


def _listening_ports() -> set[int]:
    ports: set[int] = set()
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), open(f"/proc/self/net/{table}") as file:
            ports.update(int(port, 16) for port in re.findall(r":(\w{4}) 0+:0000 0A ", file.read()))
    return ports
