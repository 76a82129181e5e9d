// SPDX-License-Identifier: MIT
// Aims commands.c at the adapters that have a provider of ours.
#include "fuzz/rig.h"

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, ALL_BUT(MLX4), NO_NETWORK);
}
