#!/bin/bash
# SPDX-License-Identifier: MIT
# Help, and the answer to each kind of wrong command line.
# shellcheck source=tests/cli/common.sh
. "$(dirname "$0")/common.sh"

expect 0 '^softhca [0-9]+\.[0-9]+\.[0-9]+$' softhca --version
expect 0 'run .*env .*status .*doctor .*--hca .*--quiet .*Models: mlx4' softhca --help
expect 0 'Usage: softhca status.*--fabric NAME.*--json' softhca status --help

expect 2 'a command is missing.*run, cluster, ssh, env, status' softhca
expect 2 '"rnu" is not a command.*run, cluster, ssh, env, status' softhca rnu
expect 2 'run needs a command' softhca run --private
expect 2 'env takes only options, not "ls"' softhca env ls
expect 2 '"--hots=2" is not an option of run.*--host' softhca run --hots=2 -- true
expect 2 '"-x" is not an option of run' softhca run -x -- true
expect 2 '"--hca" is not an option of status.*--fabric, --json' softhca status --hca mlx4
expect 2 '--bus needs a value: kick\|trap' softhca run --bus
expect 2 '--quiet takes no value' softhca run --quiet=1 -- true

expect 2 '--hca: "mlx9" is not a model; the models are mlx4' softhca run --hca mlx4,mlx9 -- true
expect 2 '"" is not a model' softhca run --hca mlx4, -- true
expect 2 'at most 4 adapters' softhca run --hca mlx4,mlx4,mlx4,mlx4,mlx4 -- true
expect 2 '--bus: "pci" .*kick\|trap' softhca run --bus pci -- true
expect 2 '--provider: "ow" .*own\|stock' softhca run --provider ow -- true
expect 2 '--check: "hard" .*0\|1\|strict' softhca run --check=hard -- true
expect 0 "SOFTHCA_CHECK='strict'.*SOFTHCA_SEED='[0-9]+'" softhca env --check=strict
expect 1 'failed under --check=strict; --seed 7 repeats' \
	softhca run --private --check=strict --seed 7 -- false
expect 2 '--dma: "" .*copy\|share' softhca run --dma '' -- true
expect 0 "SOFTHCA_DMA='share'" softhca env --dma auto
expect 0 '^share$' env SOFTHCA_DMA=auto softhca run --private -- printenv SOFTHCA_DMA
for host in 0 1024 -1 +1 1x 18446744073709551617; do
	expect 2 '--host: .* is not a host; use a number from 1 to 1023' \
		softhca run --host "$host" -- true
done
for name in ../x 'a b' "$(printf 'n%.0s' {1..65})"; do
	expect 2 'is not a fabric name' softhca run --fabric "$name" -- true
done
expect 2 '--ignore: "leek" is not a rule; the rules are unreachable-peer, .*leak, .*setup' \
	softhca run --ignore limit,leek -- true
expect 2 '--report: the file has no name' softhca run --report '' -- true
expect 125 'cannot write /no/such/file' softhca run --private --report /no/such/file -- true
expect 2 '--private and --fabric' softhca run --private --fabric x -- true
expect 2 'no provider for cxgb3' softhca run --provider stock --hca cxgb3 -- true
expect 2 'stock providers do not kick' softhca run --provider stock --bus kick -- true

expect 2 'SOFTHCA_QUIET: "yes" .*0 or 1' env SOFTHCA_QUIET=yes softhca run --private -- true
expect 0 '^3$' env SOFTHCA_HOST=x softhca run --private --host 3 -- printenv SOFTHCA_HOST
expect 1 'setup: .*SOFTHCA_HOST: "x" is not a host' \
	softhca run --private -- env SOFTHCA_HOST=x ibv_devices

# A directory in PATH that the user cannot enter would make this 126.
expect 127 'cannot run "no-such-program"' env PATH=/usr/bin "$command_path" run --private -- no-such-program
expect 126 'cannot run "/etc/passwd": Permission denied' softhca run --private -- /etc/passwd
expect 0 '^--help$' softhca run --private printf '%s' --help
expect 1 'cannot write the output' sh -c 'softhca --help >/dev/full'

# Every option and its variable is in the manual.
for option in $(softhca run --help | grep -oP '^  --\K(?!help)[a-z]+'); do
	grep -q -- "--$option.*SOFTHCA_${option^^}" "$(dirname "$0")/../../docs/usage.md" ||
		fail "docs/usage.md lacks --$option"
done
