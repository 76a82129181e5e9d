#!/bin/bash
# SPDX-License-Identifier: MIT
# Bash completion offers what --help lists, and hands the command of `run` to its own completion.
# shellcheck source=tests/install/common.sh
. "$(dirname "$0")/common.sh"
make_work_directory
cd "$work"

# offers WORD...: for the last of the words, which are split as bash splits them.
offers() (
	set +euo pipefail
	# shellcheck source=/dev/null
	. /usr/share/bash-completion/bash_completion
	# shellcheck source=completion/softhca
	. "$SOURCE_DIR/completion/softhca"
	complete -W 'alpha beta' wrapped
	COMP_WORDS=("$softhca" "$@")
	COMP_CWORD=$#
	COMP_LINE=$(sed -E 's/ ([=:]) /\1/g' <<<"${COMP_WORDS[*]}")
	COMP_POINT=${#COMP_LINE}
	_softhca "$softhca" 2>/dev/null
	printf '%s\n' "${COMPREPLY[@]}" | sort -u
)

# expect WORDS_OFFERED WORD...
expect() {
	local wanted got
	wanted=$(tr ' ' '\n' <<<"$1" | sort)
	got=$(offers "${@:2}")
	[[ $got == "$wanted" ]] || fail "softhca ${*:2}<TAB> offers '$got', not '$wanted'"
}

expect "$(commands) --help --version" ''
expect run ru
for command in $(commands); do
	expect "$(options_of "$command")" "$command" --
done
expect "$(models)" run --hca ''
expect 'mlx4,mthca mlx4,mthca-tavor' run --hca mlx4,mt
expect "$(fault_kinds)" fault --host 2 ''
expect 'link-down link-up' run --fault link
expect ibv_devinfo run --fault drop : rate = 0.1 ibv_devin
expect 'kick trap' env --bus ''
expect strict run --check = s
expect stock run --provider = s
expect '' run --host ''
expect --quiet run --hca mthca --bus = trap --private --qu
expect ibv_devinfo run --host 2 ibv_devin
expect ibv_devinfo run --private -- ibv_devin
expect ibv_devinfo cluster -n 2 ibv_devin
expect alpha run --bus trap -- wrapped a
