#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: bench.sh [ROUNDS [MODEL...]]
# Measures the wire against TCP over one veth pair, and prints the table of docs/wire.md. Each round
# measures TCP and then each model, and a row has the medians of the figures and of the ratios.
SOFTHCA_COMMAND=${SOFTHCA_COMMAND:-$(dirname "$0")/../../build/bin/softhca}
# shellcheck source=tests/wire/network.sh
. "$(dirname "$0")/network.sh"

rounds=${1:-5}
models=("${@:2}")
((${#models[@]})) || models=(mlx4-roce cxgb3)
make_network 2 4200
export WIRE_PINNED=1

# ask TEST SIZE OPTION...: qperf's figure, in microseconds or GB/s.
ask() {
	local allowed=in-use # qperf frees its PD before its region
	start server 1 qperf
	await "qperf to listen" listening 19765
	start client 2 qperf "$(address_of 1)" -t 1 -uu -e 6 -m "$2" "${@:3}" "$1" quit
	finish client
	finish server
	awk '$1 == "latency" { print $3 / 1e3 } $1 == "bw" { print $3 / 1e9 }' "$work/client.log"
}

# perftest PROGRAM SIZE COLUMN: its figure, in the same units.
perftest() {
	local allowed=iwarp-first-send # ib_write_lat's server does
	run_pair 2 "$1" -R -F -m 4096 -s "$2" -n $(($2 > 8 ? 2000 : 30000)) >/dev/null
	awk -v size="$2" -v column="$3" \
		'$1 == size { print $column * (size > 8 ? 2 ^ 20 / 1e9 : 1) }' "$work/client.log"
}

# record ROW TCP COMMAND...
record() {
	"${@:3}" >"$work/figure"
	[[ -s $work/figure ]] || fail "$* gave no figure"
	echo "$SOFTHCA_HCA|$1|$(<"$work/figure")|$2" >>"$work/figures"
}

for ((round = 0; round < rounds; round++)); do
	for SOFTHCA_HCA in "${models[@]}"; do
		export SOFTHCA_HCA
		ask tcp_lat 8 >"$work/tcp"
		tcp=$(<"$work/tcp")
		record "8 bytes, µs: \`ib_send_lat\`" "$tcp" perftest ib_send_lat 8 6
		record "8 bytes, µs: \`ib_write_lat\`" "$tcp" perftest ib_write_lat 8 6
		record "8 bytes, µs: \`qperf rc_lat\`, sleeping" "$tcp" ask rc_lat 8 -cm1
		ask tcp_bw 1048576 >"$work/tcp"
		tcp=$(<"$work/tcp")
		record "1 MiB, GB/s: \`ib_write_bw\`" "$tcp" perftest ib_write_bw 1048576 4
		record "1 MiB, GB/s: \`ib_read_bw\`" "$tcp" perftest ib_read_bw 1048576 4
	done
done

python3 - "$work/figures" <<'END'
import sys
from statistics import median

rows: dict[tuple[str, str], list[tuple[float, float]]] = {}
with open(sys.argv[1], encoding="utf-8") as figures:
    for line in figures:
        model, test, ours, tcp = line.split("|")
        rows.setdefault((model, test), []).append((float(ours), float(tcp)))
print("| Model | Test | softhca | TCP | Ratio | Range |\n|---|---|---|---|---|---|")
for (model, test), pairs in rows.items():
    ratios = [a / b for a, b in pairs]
    print(
        f"| {model} | {test} | {median(a for a, _ in pairs):.3g} |",
        f"{median(b for _, b in pairs):.3g} | {median(ratios):.2f} |",
        f"{min(ratios):.2f} to {max(ratios):.2f} |",
    )
END
