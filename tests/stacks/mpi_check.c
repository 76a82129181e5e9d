// SPDX-License-Identifier: MIT
/* An MPI program that checks every result: point-to-point, collectives and one-sided. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST (16 << 20)
#define WORDS 50000 /* enough for a collective to leave the eager protocol */

static int rank, size, next, previous;

static void check(int condition, const char *what, long detail)
{
	if (condition)
		return;
	fprintf(stderr, "rank %d: wrong result of %s at %ld\n", rank, what, detail);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static void *allocate(size_t bytes)
{
	void *memory = calloc(1, bytes);

	if (!memory)
		abort();
	return memory;
}

static uint8_t byte_of(int sender, int length, int position)
{
	return (uint8_t)((position * 0x9e3779b1U >> 24) + position + 31 * sender + length);
}

static uint64_t word_of(int owner, int position)
{
	return 0x100000001ULL * (owner + 1) + 7ULL * position;
}

/* Each size and its odd neighbour, round a ring. */
static void point_to_point(void)
{
	uint8_t *out = allocate(LARGEST), *in = allocate(LARGEST + 1);

	for (int step = 1; step <= LARGEST; step *= 4) {
		for (int length = step - 1; length <= step; length++) {
			MPI_Status status;
			int count;

			for (int i = 0; i < length; i++)
				out[i] = byte_of(rank, length, i);
			memset(in, 0xee, length + 1);
			MPI_Sendrecv(out, length, MPI_BYTE, next, 0, in, length + 1, MPI_BYTE,
				     previous, 0, MPI_COMM_WORLD, &status);
			MPI_Get_count(&status, MPI_BYTE, &count);
			check(count == length && in[length] == 0xee, "a receive's length", length);
			for (int i = 0; i < length; i++)
				check(in[i] == byte_of(previous, length, i), "a receive", i);
		}
	}
	free(out);
	free(in);
}

static void collectives(int words)
{
	uint64_t *out = allocate(sizeof(*out) * words * size);
	uint64_t *in = allocate(sizeof(*in) * words * size);

	for (int i = 0; i < words * size; i++)
		out[i] = word_of(rank, i);
	for (int root = 0; root < size; root++) {
		memcpy(in, out, sizeof(*in) * words);
		MPI_Bcast(in, words, MPI_UINT64_T, root, MPI_COMM_WORLD);
		for (int i = 0; i < words; i++)
			check(in[i] == word_of(root, i), "MPI_Bcast", i);
	}
	MPI_Allreduce(out, in, words, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < words; i++) {
		for (int owner = 0; owner < size; owner++)
			in[i] -= word_of(owner, i);
		check(in[i] == 0, "MPI_Allreduce", i);
	}
	MPI_Allgather(out, words, MPI_UINT64_T, in, words, MPI_UINT64_T, MPI_COMM_WORLD);
	for (int i = 0; i < words * size; i++)
		check(in[i] == word_of(i / words, i % words), "MPI_Allgather", i);
	MPI_Alltoall(out, words, MPI_UINT64_T, in, words, MPI_UINT64_T, MPI_COMM_WORLD);
	for (int i = 0; i < words * size; i++)
		check(in[i] == word_of(i / words, rank * words + i % words), "MPI_Alltoall", i);
	free(out);
	free(in);
}

static void put_and_get(MPI_Win window, const uint64_t *exposed)
{
	uint64_t *local = allocate(sizeof(*local) * WORDS);

	for (int i = 0; i < WORDS; i++)
		local[i] = word_of(rank, i);
	MPI_Win_fence(0, window);
	MPI_Put(local, WORDS, MPI_UINT64_T, next, 1, WORDS, MPI_UINT64_T, window);
	MPI_Win_fence(0, window);
	for (int i = 0; i < WORDS; i++)
		check(exposed[1 + i] == word_of(previous, i), "MPI_Put", i);
	MPI_Get(local, WORDS, MPI_UINT64_T, previous, 1, WORDS, MPI_UINT64_T, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (int i = 0; i < WORDS; i++)
		check(local[i] == word_of((previous + size - 1) % size, i), "MPI_Get", i);
	free(local);
}

/* All ranks draw from a counter of rank 0, and each ticket must be drawn once. */
static void draw_tickets(MPI_Win window)
{
	enum {
		EACH = 25
	};
	const uint64_t one = 1, total = (uint64_t)EACH * size;
	uint64_t sum = 0, ticket;

	for (int i = 0; i < EACH; i++) {
		MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
		MPI_Fetch_and_op(&one, &ticket, MPI_UINT64_T, 0, 0, MPI_SUM, window);
		MPI_Win_unlock(0, window);
		sum += ticket;
	}
	MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	check(sum == total * (total - 1) / 2, "MPI_Fetch_and_op", (long)sum);
}

static void one_sided(void)
{
	uint64_t *exposed = allocate(sizeof(*exposed) * (1 + WORDS));
	MPI_Win window;

	MPI_Win_create(exposed, sizeof(*exposed) * (1 + WORDS), sizeof(*exposed), MPI_INFO_NULL,
		       MPI_COMM_WORLD, &window);
	put_and_get(window, exposed);
	draw_tickets(window);
	MPI_Win_free(&window);
	free(exposed);
}

int main(int argc, char **argv)
{
	char host[MPI_MAX_PROCESSOR_NAME];
	int length;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	next = (rank + 1) % size;
	previous = (rank + size - 1) % size;
	point_to_point();
	collectives(1);
	collectives(WORDS);
	one_sided();
	MPI_Get_processor_name(host, &length);
	printf("rank %d of %d on %s: all results are right\n", rank, size, host);
	MPI_Finalize();
	return 0;
}
