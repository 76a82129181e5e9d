// SPDX-License-Identifier: MIT
/*
 * These scenarios are written from the side of the process that owns the memory. The other end only
 * does the RDMA that the owner asks for.
 */
#pragma once

#include <pthread.h>
#include <unistd.h>

#include "tests/support/harness.h"

#define PAGE ((size_t)getpagesize())

struct owned_scenario {
	void (*body)(struct link *link, long arg);
	long arg;
	void (*plain_body)(struct link *link);
};

void run_owned(struct end *e);

/* A row for a function that takes the owner's link and a number. */
#define OWNED(function, number)                                                                  \
	SCENARIO(2, run_owned, "", .name = #function "(" #number ")", .apart = LAYOUT_PROCESSES, \
		 .arg = (long)&(const struct owned_scenario){ .body = (function),                \
							      .arg = (number) })

/* And for one that takes only the link. */
#define OWNED_ONCE(function)                                                     \
	SCENARIO(2, run_owned, "", .name = #function, .apart = LAYOUT_PROCESSES, \
		 .arg = (long)&(const struct owned_scenario){ .plain_body = (function) })

/* Whole pages of POISON, with an inaccessible page on each side. */
uint8_t *map_pages(size_t count);
/* With every right. */
struct ibv_mr *register_bytes(const struct link *link, uint8_t *start, size_t length);

/* The peer writes a pattern, or reads and checks one. At most END_BUFFER_SIZE bytes. */
void peer_writes(struct link *link, const struct ibv_mr *mr, const uint8_t *start, size_t length,
		 uint32_t seed);
void peer_reads(struct link *link, const struct ibv_mr *mr, const uint8_t *start, size_t length,
		uint32_t seed);
/* The peer's write fails with IBV_WC_REM_OP_ERR, which ends the connection. */
void peer_is_refused(struct link *link, const struct ibv_mr *mr, const uint8_t *start);
/*
 * Returns at once. The peer fills the region with 1, 2, 3 and so on, modulo 128, until it is
 * refused. If `paced`, it waits for the owner's end_sync() after each write, for 100 writes.
 */
void peer_floods(struct link *link, const struct ibv_mr *mr, bool paced);

/* Each side sees what the other writes there. */
void check_both_ways(struct link *link, const struct ibv_mr *mr, uint8_t *start, size_t length,
		     uint32_t seed);

/* Uses a region a hundred times, and rings a doorbell of the owner's. Changes no byte. */
void heat(struct link *link, const struct ibv_mr *mr);

void expect_success(pid_t child);
void check_zeros(const uint8_t *bytes, size_t length);
/* A child sees the pattern, and its stores stay its own. */
void check_fork(uint8_t *bytes, size_t length, uint32_t seed);

/* A thread that sleeps until it is ended. */
pthread_t start_idle_thread(void);
void end_idle_thread(pthread_t thread);

/* True with --dma share. */
bool sharing_is_on(void);
/* Looks behind the curtain, so that a test can prove that it took the path it is about. */
bool is_shared(const uint8_t *address);
