// SPDX-License-Identifier: MIT
/* The program's threads that read a channel: how they sleep, and how others wait for them. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct cm_channel;

/* Guarded by cm_mutex, which each function below needs held. */
struct readers {
	sem_t alarm;
	int asleep;
	bool nonblocking; /* the file's O_NONBLOCK, when it was last seen */
	pid_t opener;	  /* the thread that opened the channel */
	pid_t last;	  /* the last thread to fetch an event, or 0 */
};

/* Needs no lock. */
void readers_init(struct readers *readers);

void readers_wake(struct readers *readers);
void reader_fetched(struct readers *readers);

/*
 * Sleeps until readers_wake(), or fails as a read() of fd would. As on Linux, closing fd meanwhile
 * does not end the sleep. It gives up cm_mutex, and the command's own signals_hold().
 */
int reader_sleep(struct cm_channel *channel, int fd);

/*
 * Programs race with their own event threads, and win because an adapter is slow to take a QP
 * apart. These give such a thread that time, without cm_mutex: the first to fetch the events of an
 * id that is to be destroyed, the second to go back to sleep before fd is closed.
 */
void reader_await_fetch(struct cm_channel *channel, int fd, uint32_t id_number);
void reader_await_sleep(struct cm_channel *channel, int fd);
