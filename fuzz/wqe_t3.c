// SPDX-License-Identifier: MIT
// Fuzzes the WQEs and doorbells of the T3, on a QP that is connected to another host.
#include "fuzz/peer.h"
#include "fuzz/tamper.h"

void fuzz_setup(char *const *argv)
{
	rig_launch(argv, ALL_BUT(TAVOR), NO_NETWORK);
	peer_setup(argv);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };
	struct side side;

	side_create(&side, rig_adapter(CXGB3), 0, IBV_QPT_RC, &in);
	peer_connect(&side);
	tamper(&in, &side, 1);
	peer_disconnect();
	side_destroy(&side);
	return 0;
}
