// SPDX-License-Identifier: MIT
// Fuzzes the WQEs and doorbells of the Mellanox models, between two QPs of any type.
#include "fuzz/tamper.h"

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, ALL_BUT(CXGB3), NO_NETWORK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };
	struct adapter *adapter = take_adapter(&in);
	const enum ibv_qp_type type = take_type(&in, adapter);
	struct side sides[2];

	for (unsigned int i = 0; i < 2; i++)
		side_create(&sides[i], adapter, i, type, &in);
	for (unsigned int i = 0; i < 2; i++)
		side_connect(&sides[i], &sides[!i]);
	tamper(&in, sides, 2);
	for (unsigned int i = 0; i < 2; i++)
		side_destroy(&sides[i]);
	return 0;
}
