// SPDX-License-Identifier: MIT
// Runs a target on each file that is named, in builds without libFuzzer.
#include "fuzz/fuzz.h"

enum {
	MAX_INPUT = 1 << 16
};

int main(int argc, char **argv)
{
	static uint8_t data[MAX_INPUT];

	CHECK(argc > 1);
	LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++) {
		FILE *file = fopen(argv[i], "rbe");
		size_t size;

		fprintf(stderr, "%s\n", argv[i]);
		CHECK(file);
		size = fread(data, 1, sizeof(data), file);
		CHECK(feof(file));
		fclose(file);
		LLVMFuzzerTestOneInput(data, size);
	}
	return 0;
}
