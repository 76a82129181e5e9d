// SPDX-License-Identifier: MIT
/*
 * The QPs whose requests wait until the program itself waits. Under --check=strict each also sits
 * out a few empty polls, so that different QPs complete in any order.
 */
#include <unistd.h>

#include "simulator/observe/check/internal.h"
#include "simulator/transport/strict/strict.h"

/*
 * A program may wait in a way that the simulator cannot see, such as by spinning on memory. Each
 * hold then lasts its longest, so after the first few only one in a while is made.
 */
#define LONGEST_HOLD (10 * MILLISECOND)
#define FULL_HOLD_CHARGE (500 * MILLISECOND)
#define FULL_HOLD_CREDIT (8 * FULL_HOLD_CHARGE)

/* Time for a peer to act on a message that has overtaken a read. */
#define LONGEST_PAUSE (400 * MICROSECOND)

enum {
	MOST_POLLS = 4,
	EXIT_WAIT_STEPS = 200,
	EXIT_WAIT_MICROSECONDS = 1000,
};

static void release_overdue(struct timer *timer);

/* Guards the list. It is taken after a QP's locks. */
static pthread_mutex_t held_mutex = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, hold) held = TAILQ_HEAD_INITIALIZER(held);
static atomic_uint held_count;
static struct timer release_timer = { .expired = release_overdue };
static atomic_bool timer_is_started, exiting;
static struct budget full_holds;

static void start_timer(void)
{
	if (!timer_is_started && !atomic_exchange(&timer_is_started, true))
		timer_start(&release_timer, LONGEST_HOLD);
}

static uint32_t choose(const struct hold *hold, enum choice choice, uint32_t bound)
{
	const struct qp_state *qp = hold->qp->state;

	return diag_is_strict() ? strict_choose(qp, qp->sends_done, choice, bound) : 0;
}

bool hold_begin(struct hold *hold, uint64_t now)
{
	if (exiting || !budget_allows(&full_holds, now, FULL_HOLD_CREDIT))
		return false;
	pthread_mutex_lock(&held_mutex);
	hold->since = now;
	hold->not_before = 0;
	hold->polls = choose(hold, CHOICE_POLLS, MOST_POLLS);
	if (choose(hold, CHOICE_PLACE, 2))
		TAILQ_INSERT_HEAD(&held, hold, link);
	else
		TAILQ_INSERT_TAIL(&held, hold, link);
	held_count++;
	pthread_mutex_unlock(&held_mutex);
	start_timer();
	return true;
}

void hold_again(struct hold *hold)
{
	pthread_mutex_lock(&held_mutex);
	hold->not_before = clock_now() + choose(hold, CHOICE_PAUSE, LONGEST_PAUSE);
	hold->polls = 1;
	pthread_mutex_unlock(&held_mutex);
	hold->release = RELEASE_NONE;
}

void hold_end(struct hold *hold)
{
	if (!hold->since)
		return;
	pthread_mutex_lock(&held_mutex);
	hold->since = 0;
	TAILQ_REMOVE(&held, hold, link);
	held_count--;
	pthread_mutex_unlock(&held_mutex);
}

static bool has_had_its_polls(struct hold *hold)
{
	if (!hold->polls)
		return !hold->not_before || clock_now() >= hold->not_before;
	hold->polls--;
	return false;
}

/* Moves the first in the list to its end, and returns its QP's entry if that is due. */
static struct qp_entry *take_turn(enum release release, uint64_t latest)
{
	struct qp_entry *entry = NULL;
	struct hold *first;

	pthread_mutex_lock(&held_mutex);
	first = TAILQ_FIRST(&held);
	if (first) {
		TAILQ_REMOVE(&held, first, link);
		TAILQ_INSERT_TAIL(&held, first, link);
		if (release == RELEASE_BY_POLL ? has_had_its_polls(first) : first->since <= latest)
			entry = first->qp->entry;
	}
	pthread_mutex_unlock(&held_mutex);
	return entry;
}

/* Runs the QPs that have been held since that time or earlier. Returns true if there were any. */
static bool release_held(enum release release, uint64_t latest)
{
	bool released = false;

	for (unsigned int left = held_count; left; left--) {
		struct qp_entry *entry = take_turn(release, latest);
		const struct qp *qp;
		struct hold *hold;

		if (!entry || !send_try_lock(entry))
			continue;
		qp = own_qps[entry->state.index];
		hold = qp ? check_hold_of(qp) : NULL;
		if (hold && hold->since && cq_is_ready(own_space, qp->send_cq->state)) {
			released = true;
			hold->release = release;
			qp_run(hold->qp);
			if (hold->release)
				hold_end(hold);
			hold->release = RELEASE_NONE;
		}
		send_unlock(entry);
	}
	return released;
}

static void release_overdue(struct timer *timer)
{
	const uint64_t now = coarse_time();

	(void)timer;
	if (release_held(RELEASE_FOR_GOOD, exiting ? UINT64_MAX : now - LONGEST_HOLD))
		budget_charge(&full_holds, now, FULL_HOLD_CHARGE);
	/* In this order, so that either this or hold_begin() sees what the other has done. */
	timer_is_started = false;
	if (held_count)
		start_timer();
}

bool check_poll(void)
{
	return release_held(RELEASE_BY_POLL, UINT64_MAX);
}

void check_release_sends(void)
{
	release_held(RELEASE_FOR_GOOD, UINT64_MAX);
}

void check_release_sends_at_exit(void)
{
	exiting = true;
	for (unsigned int step = 0; held_count && step < EXIT_WAIT_STEPS; step++)
		usleep(EXIT_WAIT_MICROSECONDS);
}

void holds_finish(void)
{
	pthread_mutex_init(&held_mutex, NULL);
	TAILQ_INIT(&held);
	held_count = 0;
	timer_is_started = false;
}
