# SPDX-License-Identifier: MIT
"""Turns what tshark reads in a capture into lines that do not depend on the run.

Keys, addresses and QP numbers become names. What a network's timing decides is left out: packets
that are sent again, those that were already under way behind a refused one, and which messages get
an acknowledgement of their own.
"""

import bisect
import subprocess
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from logs import End, Packet, Seed, Step

Row = dict[str, str]

COMMON = ["frame.time_epoch", "ip.src", "udp.payload", "tcp.payload", "tcp.stream"]
# With the bytes of the header that each stands for.
INFINIBAND = {
    "ip.dsfield": 0,
    "ip.ttl": 0,
    "udp.length": 0,
    "infiniband.bth.opcode": 12,
    "infiniband.bth.psn": 0,
    "infiniband.bth.se": 0,
    "infiniband.bth.m": 0,
    "infiniband.bth.padcnt": 0,
    "infiniband.bth.p_key": 0,
    "infiniband.bth.a": 0,
    "infiniband.bth.destqp": 0,
    "infiniband.deth.q_key": 8,
    "infiniband.deth.srcqp": 0,
    "infiniband.reth.va": 12,
    "infiniband.reth.r_key": 0,
    "infiniband.reth.dmalen": 4,
    "infiniband.atomiceth.swapdt": 16,
    "infiniband.atomiceth.cmpdt": 0,
    "infiniband.aeth.syndrome": 4,
    "infiniband.aeth.msn": 0,
    "infiniband.atomicacketh.origremdt": 8,
    "infiniband.immdt": 4,
    "infiniband.ieth": 4,
}
IWARP = [
    "iwarp_rdma.opcode",
    "iwarp_mpa.ulpdulength",
    "iwarp_ddp.last_flag",
    "iwarp_ddp.stag",
    "iwarp_ddp.tagged_offset",
    "iwarp_ddp.qn",
    "iwarp_ddp.msn",
    "iwarp_ddp.mo",
    "iwarp_rdma.sinkstag",
    "iwarp_rdma.sinkto",
    "iwarp_rdma.rdmardsz",
    "iwarp_rdma.srcstag",
    "iwarp_rdma.srcto",
    "iwarp_rdma.term_layer",
    "iwarp_rdma.term_etype_rdma",
    "iwarp_rdma.term_etype_ddp",
    "iwarp_rdma.term_errcode_rdma",
    "iwarp_rdma.term_errcode_ddp_tagged",
    "iwarp_rdma.term_errcode_ddp_untagged",
    "iwarp_rdma.term_hdrct_m",
    "iwarp_rdma.hdrct_d",
    "iwarp_rdma.hdrct_r",
    "iwarp_rdma.term_ddp_seg_len",
]
FIELDS = COMMON + list(INFINIBAND) + IWARP

PSNS = 1 << 24
XRC, SERVICE, KIND = 0xA0, 0xE0, 0x1F
READ_REQUEST, ACKNOWLEDGE = 0x0C, 0x11
RESPONSES = range(0x0D, 0x13)
NOT_LAST = (0x00, 0x01, 0x06, 0x07)
MOST_HEADERS = 44
FIRST_NAK = 0x20
NEAR_ARENA = 1 << 20
RDMAP_WRITE, RDMAP_READ, RDMAP_RESPONSE, RDMAP_TERMINATE = 0, 1, 2, 7
TAGGED_BYTES, UNTAGGED_BYTES, QUOTE_START = 16, 20, 24


def read_rows(capture: Path) -> list[Row]:
    command = ["tshark", "-n", "-r", str(capture), "-T", "fields", "-E", "occurrence=f"]
    command += ["--disable-protocol", "rpcordma", "--disable-protocol", "smb_direct"]
    command += ["--disable-heuristic", "mellanox_eoib", "-o", "tcp.try_heuristic_first:TRUE"]
    command += [f"-e{name}" for name in FIELDS]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [dict(zip(FIELDS, line.split("\t"), strict=True)) for line in output.splitlines()]


def name_key(row: Row, name: str, owner: End, base: int = 0) -> None:
    if row[name]:
        row[name] = owner.keys.get(int(row[name], base), row[name])


def name_address(row: Row, name: str, owner: End) -> None:
    """An empty read on cxgb3 has constants for its addresses."""
    if row[name] and abs(int(row[name], 0) - owner.numbers["arena"]) < NEAR_ARENA:
        row[name] = f"arena+{int(row[name], 0) - owner.numbers['arena']}"


def describe(row: Row, names: list[str], payload: bytes) -> str:
    words = [f"{name.rpartition('.')[2]}={row[name]}" for name in names if row[name]]
    return " ".join(words + ([f"payload={zlib.crc32(payload):08x}"] if payload else []))


@dataclass
class Direction:
    """One end's requests so far, by their distance from its first PSN."""

    next_request: int = 0
    responses: set[int] = field(default_factory=set)
    acknowledgements: set[str] = field(default_factory=set)


def describe_infiniband(row: Row, seed: Seed, sender: int) -> str:
    source, destination = seed.ends[sender], seed.ends[1 - sender]
    raw = bytes.fromhex(row["udp.payload"])
    headers = sum(size for name, size in INFINIBAND.items() if row[name])
    # tshark does not know XRC's headers, so the keys and addresses in them cannot be named.
    if raw[0] & SERVICE == XRC and raw[0] & KIND not in RESPONSES:
        headers = MOST_HEADERS
    if raw[0] & KIND in NOT_LAST:
        row["infiniband.bth.a"] = ""
    for name, end in (("infiniband.bth.destqp", destination), ("infiniband.deth.srcqp", source)):
        if row[name]:
            row[name] = f"qpn^{int(row[name], 0) ^ end.numbers['qpn']:#x}"
    name_key(row, "infiniband.reth.r_key", destination)
    name_key(row, "infiniband.ieth", destination, 16)
    name_address(row, "infiniband.reth.va", destination)
    return describe(row, list(INFINIBAND), raw[headers:-4])


def add_infiniband(row: Row, seed: Seed, step: Step, sender: int, ways: list[Direction]) -> None:
    raw = bytes.fromhex(row["udp.payload"])
    kind = raw[0] & KIND
    if int(row["infiniband.bth.destqp"], 0) == seed.ends[1 - sender].numbers["control"]:
        return
    requester = 1 - sender if kind in RESPONSES else sender
    way, numbers = ways[requester], seed.ends[requester].numbers
    position = (int(row["infiniband.bth.psn"]) - numbers["psn"]) % PSNS
    packet = Packet(sender, describe_infiniband(row, seed, sender), position)
    if kind == ACKNOWLEDGE:
        if packet.text in way.acknowledgements:
            return
        way.acknowledgements.add(packet.text)
        packet.is_ack = raw[12] < FIRST_NAK
        packet.is_nak = not packet.is_ack
    elif kind in RESPONSES:
        if position in way.responses:
            return
        way.responses.add(position)
    else:
        if position < way.next_request:
            return
        length = int.from_bytes(raw[-8:-4], "big") if kind == READ_REQUEST else 0
        way.next_request = position + max(1, -(-length // numbers["mtu"]))
        packet.is_request = True
    step.packets.append(packet)


def describe_quote(quote: bytes, requester: End, responder: End) -> str:
    """tshark shows these as bare bytes, and takes their length from the type of the error."""

    def buffer(at: int, owner: End) -> str:
        key, address = int.from_bytes(quote[at : at + 4], "big"), quote[at + 4 : at + 12]
        offset = int.from_bytes(address, "big") - owner.numbers["arena"]
        place = f"arena+{offset}" if abs(offset) < NEAR_ARENA else address.hex()
        return f"{owner.keys.get(key, key)}:{place}"

    if len(quote) == TAGGED_BYTES:
        return f"{quote[:4].hex()},{buffer(4, responder)}"
    if len(quote) > UNTAGGED_BYTES:
        sink, source = buffer(20, requester), buffer(36, responder)
        return f"{quote[:20].hex()},{sink},{quote[32:36].hex()},{source}"
    return quote.hex()


def add_iwarp(row: Row, seed: Seed, step: Step, sender: int) -> None:
    source, destination = seed.ends[sender], seed.ends[1 - sender]
    opcode = int(row["iwarp_rdma.opcode"], 0)
    raw = bytes.fromhex(row["tcp.payload"])[: 2 + int(row["iwarp_mpa.ulpdulength"])]
    name_key(row, "iwarp_ddp.stag", destination)
    name_key(row, "iwarp_rdma.sinkstag", source)
    name_key(row, "iwarp_rdma.srcstag", destination)
    name_address(row, "iwarp_ddp.tagged_offset", destination)
    name_address(row, "iwarp_rdma.sinkto", source)
    name_address(row, "iwarp_rdma.srcto", destination)
    if opcode == RDMAP_TERMINATE:
        quote = describe_quote(raw[QUOTE_START:], destination, source)
        packet = Packet(sender, f"{describe(row, IWARP, b'')} quote={quote}", is_nak=True)
    elif opcode == RDMAP_READ:
        packet = Packet(sender, describe(row, IWARP, b""), is_request=True)
        marker = f"arena+{destination.numbers['marker']}"
        packet.is_dispensable = row["iwarp_rdma.srcto"] == marker
    else:
        headers = TAGGED_BYTES if opcode in (RDMAP_WRITE, RDMAP_RESPONSE) else UNTAGGED_BYTES
        packet = Packet(sender, describe(row, IWARP, raw[headers:]))
        # A reader that refuses the first segment of its answer may never get the rest.
        packet.is_dispensable = opcode == RDMAP_RESPONSE and any(
            earlier.sender == sender for earlier in step.packets
        )
    step.packets.append(packet)


def add_rows(rows: list[Row], seeds: list[Seed]) -> None:
    steps = [(seed, step) for seed in seeds for step in seed.steps.values()]
    starts = [step.start for _, step in steps]
    ways = {seed.number: [Direction(), Direction()] for seed in seeds}
    for row in rows:
        index = bisect.bisect(starts, Decimal(row["frame.time_epoch"])) - 1
        if index < 0:
            continue
        seed, step = steps[index]
        # End N is host or machine N + 1, and the first TCP connection is that of settle().
        sender = int(row["ip.src"].rpartition(".")[2]) - 1
        if row["udp.payload"]:
            add_infiniband(row, seed, step, sender, ways[seed.number])
        elif row["iwarp_rdma.opcode"] and row["tcp.stream"] != "0":
            add_iwarp(row, seed, step, sender)


def add_packets(captures: list[tuple[Path, list[Seed]]]) -> None:
    with ThreadPoolExecutor() as pool:
        tables = list(pool.map(read_rows, [path for path, _ in captures]))
    for rows, (_, seeds) in zip(tables, captures, strict=True):
        add_rows(rows, seeds)


def lines(step: Step, acks: set[tuple[int, int]]) -> Iterator[str]:
    refused = min((packet.position for packet in step.packets if packet.is_nak), default=None)
    for packet in sorted(step.packets, key=lambda packet: packet.sender):
        if packet.is_ack and (packet.sender, packet.position) not in acks:
            continue
        if refused is not None and packet.is_dispensable:
            continue
        if refused is not None and packet.is_request and packet.position > refused:
            continue
        yield f"end {packet.sender}: {packet.text}"


def comparable(local: Step, wire: Step) -> tuple[list[str], list[str]]:
    """The acknowledgements that both have must agree, and a later answer must cover the rest."""

    def acks_in(packets: list[Packet]) -> set[tuple[int, int]]:
        return {(packet.sender, packet.position) for packet in packets if packet.is_ack}

    ours, theirs = acks_in(local.packets), acks_in(wire.packets)
    answers = [(packet.sender, packet.position) for packet in wire.packets if not packet.is_request]
    uncovered = {
        (sender, position)
        for sender, position in ours
        if not any(end == sender and later >= position for end, later in answers)
    }
    acks = ours & theirs | uncovered
    return list(lines(local, acks)), list(lines(wire, acks))
