// SPDX-License-Identifier: MIT
// Aims commands.c at the ConnectX-5.
#include "fuzz/rig.h"

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, 1U << MLX5 | 1U << MLX5_ROCE, NO_NETWORK);
}
