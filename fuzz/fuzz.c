// SPDX-License-Identifier: MIT
// libFuzzer's hook for setting up.
#include "fuzz/fuzz.h"

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libFuzzer's
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc;
	fuzz_setup(*argv);
	return 0;
}
