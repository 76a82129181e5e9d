// SPDX-License-Identifier: MIT
/*
 * A random program is a series of steps on a few areas of memory and a few files. It prints all
 * that it can observe, except addresses and descriptor numbers, which any library changes. No
 * choice of a step may depend on those either.
 */
#pragma once

#include <unistd.h>

#include "tests/support/endpoint.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PAGE ((size_t)getpagesize())

enum {
	AREAS = 5,
	AREA_PAGES = 48, /* at most */
	REGIONS = 8,
};

struct area {
	uint8_t *start;
	size_t length;
	bool from_malloc;
	/* A thread or the disk is using this many bytes at the start. Meanwhile the area stays put.
	 */
	size_t busy;
};

struct range {
	uint8_t *start;
	size_t length;
};

extern struct area areas[AREAS];

/* program.c */
size_t random_below(size_t limit);
struct area *random_area(void);
/* A part of the range that is not empty, if the range is not. */
struct range random_part(struct range range);
struct range random_pages(struct range range);
struct range quiet_bytes(const struct area *area);
void fill_randomly(struct range range);
uint64_t hash_of(struct range range);
__attribute__((format(printf, 1, 2))) void observe(const char *format, ...);
/* Prints the outcome of a call that gives 0, or -1 with errno. */
void observe_call(const char *name, long result);

/* memory.c */
void memory_start(void);
void step_store(void);
void step_replace_area(void);
void step_resize(void);
void step_advise(void);
void step_discard(void);
void step_lock(void);
void step_read_flags(void);
void step_fork(void);

/* background.c */
void background_start(void);
void step_storing_thread(void);
void step_futex_waiter(void);
void step_asynchronous_read(void);
void step_direct_io(void);
void background_finish(void);

/* descriptors.c */
void descriptors_start(const char *directory);
/* Returns its argument, which the steps will neither close nor replace. */
int keep_descriptor(int fd);
int open_scratch_file(void);
void step_reopen_file(void);
void step_use_file(void);
void step_close_strangers(void);
void step_dup_over_strangers(void);
void step_exhaust_descriptors(void);
void observe_files(void);

/* traffic.c */
void traffic_start(bool with_rdma);
/* The area's pages are gone. Its regions stay registered, as in a cache, but are used no more. */
void retire_regions(const struct area *area);
void step_register(void);
void step_deregister(void);
void step_loopback(void);
void step_with_peer(void);
void traffic_finish(void);
