// SPDX-License-Identifier: MIT
/*
 * The machine's own limits, which the simulator is compared with.
 *
 *	bench-limits line	microseconds for a store on CPU 0 to be seen on CPU 1
 *	bench-limits copy	gigabytes per second of 1 MiB memcpy() calls
 *	bench-limits call	microseconds for 8 bytes from process_vm_writev() to be seen
 *	bench-limits writev	gigabytes per second of 1 MiB process_vm_writev() calls
 *	bench-limits readv	the same for process_vm_readv()
 *	bench-limits trap	microseconds for a store to fault, and a handler to step over it
 *	bench-limits fork	milliseconds for a fork() with 1 GiB of touched memory
 */
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "tests/bench/bench.h"

enum {
	ROUND_TRIPS = 1000000,
	COPY_BYTES = 1 << 20,
	COPIES = 10000,
	CALL_ROUND_TRIPS = 50000,
	CALL_COPIES = 2000
};

/* Each side polls a line that the other writes, as the two ends of ib_write_lat do. */
static double cache_line(void)
{
	struct {
		_Alignas(4096) atomic_uint count;
	} *lines = map_memory(2 * sizeof(*lines), MAP_SHARED);
	const bool child = !fork();
	double start = 0;

	pin_to(child);
	for (unsigned int i = 1; i <= ROUND_TRIPS; i++) {
		if (i == 2)
			start = seconds();
		if (!child)
			atomic_store_explicit(&lines[1].count, i, memory_order_release);
		while (atomic_load_explicit(&lines[child].count, memory_order_acquire) != i)
			continue;
		if (child)
			atomic_store_explicit(&lines[0].count, i, memory_order_release);
	}
	if (child)
		_exit(0);
	start = seconds() - start;
	wait(NULL);
	return start / ROUND_TRIPS / 2 * 1e6;
}

static double copy(void)
{
	char *from = map_memory(COPY_BYTES, MAP_PRIVATE), *to = map_memory(COPY_BYTES, MAP_PRIVATE);
	double start;

	pin_to(1);
	memset(from, 1, COPY_BYTES);
	memset(to, 2, COPY_BYTES);
	start = seconds();
	for (unsigned int i = 0; i < COPIES; i++) {
		memcpy(to, from, COPY_BYTES);
		__asm__ volatile("" : : "r"(to) : "memory");
	}
	return (double)COPY_BYTES * COPIES / (seconds() - start) / 1e9;
}

/* Pins the two, and returns the other's number in both. The child dies with its parent. */
static pid_t fork_pinned(bool *is_child)
{
	const pid_t parent = getpid();
	pid_t child;

	/* Yama would keep the child out of its parent. Without Yama this fails, to no harm. */
	prctl(PR_SET_PTRACER, parent);
	MUST((child = fork()) >= 0);
	*is_child = !child;
	MUST(child || !prctl(PR_SET_PDEATHSIG, SIGKILL));
	pin_to(!*is_child);
	return child ?: parent;
}

static void write_count(pid_t peer, _Atomic uint64_t *word, uint64_t count)
{
	const struct iovec local = { &count, sizeof(count) }, remote = { word, sizeof(count) };

	MUST(process_vm_writev(peer, &local, 1, &remote, 1, 0) == sizeof(count));
}

static double call_latency(void)
{
	_Atomic uint64_t *word = map_memory(sizeof(*word), MAP_PRIVATE);
	bool is_child;
	const pid_t peer = fork_pinned(&is_child);
	double start = 0;

	for (uint64_t i = 1; i <= CALL_ROUND_TRIPS; i++) {
		if (i == 2)
			start = seconds();
		if (is_child)
			write_count(peer, word, i);
		while (atomic_load_explicit(word, memory_order_acquire) != i)
			continue;
		if (!is_child)
			write_count(peer, word, i);
	}
	if (is_child)
		_exit(0);
	start = seconds() - start;
	wait(NULL);
	return start / CALL_ROUND_TRIPS / 2 * 1e6;
}

static double call_bandwidth(__typeof__(process_vm_writev) *call)
{
	const struct iovec buffer = { map_memory(COPY_BYTES, MAP_PRIVATE), COPY_BYTES };
	bool is_child;
	const pid_t peer = fork_pinned(&is_child);
	double start;

	memset(buffer.iov_base, 1, COPY_BYTES);
	if (is_child) {
		raise(SIGSTOP);
		_exit(0);
	}
	MUST(waitpid(peer, NULL, WUNTRACED) == peer);
	start = seconds();
	for (unsigned int i = 0; i < CALL_COPIES; i++)
		MUST(call(peer, &buffer, 1, &buffer, 1, 0) == COPY_BYTES);
	start = seconds() - start;
	kill(peer, SIGKILL);
	wait(NULL);
	return (double)COPY_BYTES * CALL_COPIES / start / 1e9;
}

static double write_bandwidth(void)
{
	return call_bandwidth(process_vm_writev);
}

static double read_bandwidth(void)
{
	return call_bandwidth(process_vm_readv);
}

/* The handler has the trap bus's mask, and only skips the instruction. */
#if defined(__x86_64__)
#define STORE_TO(page) __asm__ volatile("movq %%rax, (%%rdi)" : : "D"(page) : "memory")
#define SKIP_STORE(machine) ((machine).gregs[REG_RIP] += 3)
#elif defined(__aarch64__)
#define STORE_TO(page) __asm__ volatile("str xzr, [%0]" : : "r"(page) : "memory")
#define SKIP_STORE(machine) ((machine).pc += 4)
#else
#define STORE_TO(page) errx(1, "there is no trap bus for %p on this CPU", page)
#define SKIP_STORE(machine) (void)(machine)
#endif

static void skip_store(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	SKIP_STORE(((ucontext_t *)context)->uc_mcontext);
}

static double trapped_store(void)
{
	struct sigaction action = { .sa_sigaction = skip_store, .sa_flags = SA_SIGINFO };
	void *page = map_memory(1, MAP_SHARED);
	double times[101];
	const size_t count = sizeof(times) / sizeof(times[0]), stores = 1000;

	sigfillset(&action.sa_mask);
	MUST(!mprotect(page, 1, PROT_READ) && !sigaction(SIGSEGV, &action, NULL));
	pin_to(1);
	for (size_t i = 0; i < count; i++) {
		const double start = seconds();

		for (size_t store = 0; store < stores; store++)
			STORE_TO(page);
		times[i] = (seconds() - start) * 1e6 / stores;
	}
	return median(times, count);
}

static double fork_time(void)
{
	touched_memory(GIB);
	pin_to(1);
	return fork_milliseconds();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		double (*measure)(void);
	} limits[] = {
		{ "line", cache_line },	     { "copy", copy },
		{ "call", call_latency },    { "writev", write_bandwidth },
		{ "readv", read_bandwidth }, { "trap", trapped_store },
		{ "fork", fork_time },
	};

	for (size_t i = 0; argc == 2 && i < sizeof(limits) / sizeof(limits[0]); i++) {
		if (!strcmp(argv[1], limits[i].name)) {
			printf("%g\n", limits[i].measure());
			return 0;
		}
	}
	errx(2, "say line, copy, call, writev, readv, trap or fork");
}
