// SPDX-License-Identifier: MIT
/*
 * The ledger of what a program has lent to the adapter: queue slots, and the buffers of receives,
 * reads and atomics, each from its post until its completion is polled. No adapter sees a poll, so
 * softhca's providers keep it informed.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simulator/observe/check/internal.h"
#include "simulator/observe/report/stack.h"

enum {
	REMEMBERED_RETURNS = 4096,
	/* How many slots back from the latest read an inline request is compared. */
	COMPARED_SLOTS = 16,
};

struct range {
	uint64_t address; /* in the process */
	uint32_t length;
};

struct lent_buffer {
	struct range range;
	uint32_t key;
	struct poison poison;
};

struct loan {
	bool is_out;
	uint32_t count;	  /* of its buffers */
	uint64_t returns; /* how many buffers had come back before its post */
	uint64_t writes;  /* to this process's memory, that had ended by then */
	struct receive_watch watch;
	struct stack *posted_at;
};

/* The provider lets only one thread at a time lend, and one take back. */
struct softhca_loans {
	LIST_ENTRY(softhca_loans) link;
	struct softhca_queue queue;
	atomic_uint outstanding;
	bool said_depth, said_sges;
	bool has_fetched; /* a send queue that has had a read or an atomic */
	struct budget looks;

	/* Guarded by the ledger's mutex, as is all of a loan with buffers. */
	bool is_scratch; /* the program evidently expects nothing in its receives' buffers */
	uint32_t latest; /* slot */
	struct lent_buffer *buffers; /* max_sge for each slot */
	struct loan loans[];
};

/* Taken after any of a provider's locks, and after the kernel's mutex. */
static pthread_mutex_t ledger_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, softhca_loans) queues;
static struct range returned[REMEMBERED_RETURNS];
static uint64_t return_count;

static struct lent_buffer *buffers_of(const struct softhca_loans *loans, uint32_t slot)
{
	return &loans->buffers[(size_t)slot * loans->queue.max_sge];
}

static bool receives(const struct softhca_loans *loans)
{
	return loans->queue.kind != SOFTHCA_SEND_QUEUE;
}

static const char *owner_name(const struct softhca_loans *loans)
{
	return loans->queue.kind == SOFTHCA_SHARED_QUEUE ? "SRQ" : "QP";
}

static struct softhca_loans *open_queue(const struct softhca_queue *queue)
{
	struct softhca_loans *loans =
		calloc(1, sizeof(*loans) + queue->slots * sizeof(struct loan));
	struct lent_buffer *buffers =
		calloc((size_t)queue->slots * queue->max_sge + 1, sizeof(*buffers));

	if (!loans || !buffers) {
		free(loans);
		free(buffers);
		return NULL;
	}
	poison_start();
	loans->queue = *queue;
	loans->buffers = buffers;
	pthread_mutex_lock(&ledger_mutex);
	LIST_INSERT_HEAD(&queues, loans, link);
	pthread_mutex_unlock(&ledger_mutex);
	return loans;
}

static void end_poison(struct lent_buffer *buffer)
{
	poison_end(&buffer->poison, buffer->range.address, buffer->range.length);
}

static void take_for_scratch(struct softhca_loans *loans)
{
	for (uint32_t slot = 0; slot < loans->queue.slots && !loans->is_scratch; slot++) {
		for (uint32_t i = 0; i < loans->loans[slot].count; i++)
			end_poison(&buffers_of(loans, slot)[i]);
	}
	loans->is_scratch = true;
}

static bool overlaps_any(const struct lent_buffer *buffers, uint32_t count, struct range range)
{
	for (uint32_t i = 0; i < count; i++) {
		if (ranges_overlap(buffers[i].range.address, buffers[i].range.length, range.address,
				   range.length))
			return true;
	}
	return false;
}

/* Whether the adapter had some of these bytes for another request too, or may have had. */
static bool was_lent_twice(const struct loan *loan, const struct lent_buffer *buffers)
{
	const struct softhca_loans *other;

	if (return_count - loan->returns > REMEMBERED_RETURNS)
		return true;
	for (uint64_t n = loan->returns; n != return_count; n++) {
		if (overlaps_any(buffers, loan->count, returned[n % REMEMBERED_RETURNS]))
			return true;
	}
	LIST_FOREACH(other, &queues, link) {
		for (uint32_t slot = 0; slot < other->queue.slots; slot++) {
			const struct loan *rival = &other->loans[slot];

			for (uint32_t i = 0; rival != loan && i < rival->count; i++) {
				if (overlaps_any(buffers, loan->count,
						 buffers_of(other, slot)[i].range))
					return true;
			}
		}
	}
	return false;
}

static void report_change(const struct softhca_loans *loans, const struct loan *loan,
			  struct range first)
{
	diag_risk_from(
		(struct diag_origin){ loan->posted_at ? "posted at" : NULL, loan->posted_at },
		RULE_BUFFER_IN_FLIGHT,
		"the program changed the %u bytes at %#" PRIx64
		"%s while a receive into them was posted to %s %s %#x, and a message could "
		"overwrite that at any time; finish with a buffer before posting it",
		first.length, first.address, loan->count > 1 ? " or further entries" : "",
		loans->queue.device, owner_name(loans), loans->queue.number);
}

static void return_buffers(struct softhca_loans *loans, uint32_t slot)
{
	struct lent_buffer *buffers = buffers_of(loans, slot);
	struct loan *loan = &loans->loans[slot], ended;
	bool changed;

	pthread_mutex_lock(&ledger_mutex);
	changed = receive_watch_end(&loan->watch) && !was_lent_twice(loan, buffers);
	for (uint32_t i = 0; i < loan->count; i++) {
		returned[return_count++ % REMEMBERED_RETURNS] = buffers[i].range;
		end_poison(&buffers[i]);
	}
	ended = *loan;
	loan->count = 0;
	pthread_mutex_unlock(&ledger_mutex);
	if (changed)
		report_change(loans, &ended, buffers[0].range);
}

static void take_back(struct softhca_loans *loans, uint32_t slot, bool was_unused)
{
	struct loan *loan = &loans->loans[slot];

	if (!loan->is_out)
		return;
	if (loan->count)
		return_buffers(loans, slot);
	if (was_unused && poison_is_possible()) {
		pthread_mutex_lock(&ledger_mutex);
		take_for_scratch(loans);
		pthread_mutex_unlock(&ledger_mutex);
	}
	loan->is_out = false;
	loans->outstanding--;
}

static void watch_receive(struct softhca_loans *loans, struct loan *loan,
			  const struct ibv_sge *entries, uint32_t count, uint64_t now)
{
	struct buffer_list list;

	list.count = 0;
	for (uint32_t i = 0; i < count && i < DMA_MAX_PIECES; i++)
		list.buffers[list.count++] = (struct buffer){ .address = entries[i].addr,
							      .key = entries[i].lkey,
							      .length = entries[i].length };
	loan->returns = return_count;
	/* The sender reads the buffer too, which takes it a system call for each page. */
	budget_charge(&loans->looks, now,
		      look_charge(8 * receive_watch_begin(&loan->watch, &list, now)));
}

/* Leaves out the entries that the adapter will refuse. */
static void note_buffers(struct softhca_loans *loans, uint32_t slot, const struct ibv_sge *entries,
			 uint32_t count)
{
	const struct loan *latest = &loans->loans[loans->latest];
	struct loan *loan = &loans->loans[slot];

	for (uint32_t i = 0; i < count && i < loans->queue.max_sge; i++) {
		const struct region *region = region_find(own_space, entries[i].lkey);
		struct lent_buffer *buffer = &buffers_of(loans, slot)[loan->count];

		if (!region || !entries[i].length ||
		    !region_covers(region, entries[i].addr, entries[i].length))
			continue;
		*buffer = (struct lent_buffer){
			.range = { region->address + (entries[i].addr - region->iova),
				   entries[i].length },
			.key = entries[i].lkey,
		};
		if (latest != loan && receives(loans) && poison_is_possible() &&
		    overlaps_any(buffers_of(loans, loans->latest), latest->count, buffer->range))
			take_for_scratch(loans);
		if (!loans->is_scratch && poison_is_possible())
			poison_begin(&buffer->poison, region, buffer->range.address,
				     buffer->range.length);
		loan->count++;
	}
	loans->latest = slot;
}

static void lend_buffers(struct softhca_loans *loans, uint32_t slot, const struct ibv_sge *entries,
			 uint32_t count)
{
	const uint64_t now = receives(loans) ? coarse_time() : 0;
	const bool is_watched =
		receives(loans) && !had_uncounted_writes(now) &&
		(diag_is_strict() || budget_allows(&loans->looks, now, LOOK_CREDIT));
	struct stack *posted_at = is_watched ? stack_sample(now) : NULL;
	struct loan *loan = &loans->loans[slot];

	pthread_mutex_lock(&ledger_mutex);
	note_buffers(loans, slot, entries, count);
	loan->posted_at = posted_at;
	loans->has_fetched = !receives(loans);
	loan->writes = tables_of(own_space)->writes_ended;
	if (is_watched && loan->count)
		watch_receive(loans, loan, entries, count, now);
	pthread_mutex_unlock(&ledger_mutex);
}

static void report_excess(const struct softhca_loans *loans, uint32_t used, const char *what,
			  const char *capacity, uint32_t asked)
{
	diag_risk(RULE_LUCK,
		  "%s %s %#x has %u %s, and asked for %s %u; ask for what is used, as another "
		  "adapter may round up less",
		  loans->queue.device, owner_name(loans), loans->queue.number, used, what, capacity,
		  asked);
}

static void check_capacities(struct softhca_loans *loans, uint32_t outstanding, uint32_t count)
{
	static const char *const depth_names[] = { [SOFTHCA_SEND_QUEUE] = "max_send_wr",
						   [SOFTHCA_RECEIVE_QUEUE] = "max_recv_wr",
						   [SOFTHCA_SHARED_QUEUE] = "max_wr" };
	const struct softhca_queue *queue = &loans->queue;

	if (outstanding > queue->asked_depth && !loans->said_depth) {
		loans->said_depth = true;
		report_excess(loans, outstanding,
			      receives(loans) ? "receives posted and not polled"
					      : "requests posted and not polled",
			      depth_names[queue->kind], queue->asked_depth);
	}
	/* An SRQ gets just what it asks for, and order.c sees a send's entries in its WQE. */
	if (queue->kind == SOFTHCA_RECEIVE_QUEUE && count > queue->asked_sge && !loans->said_sges) {
		loans->said_sges = true;
		report_excess(loans, count, "scatter entries in a receive", "max_recv_sge",
			      queue->asked_sge);
	}
}

static void lend(struct softhca_loans *loans, uint32_t slot, const struct ibv_sge *entries,
		 uint32_t count)
{
	take_back(loans, slot, false);
	loans->loans[slot].is_out = true;
	check_capacities(loans, ++loans->outstanding, count);
	/* A forked child has its parent's queues, but not the device behind them. */
	if (count && own_space && !diag_ignores(RULE_BUFFER_IN_FLIGHT))
		lend_buffers(loans, slot, entries, count);
}

/* A read that is not yet polled may well be over, but not if nothing has been written since. */
static bool awaits_answer(const struct softhca_loans *loans, struct range range)
{
	const uint32_t slots = loans->queue.slots;

	for (uint32_t age = 0; age < MIN(slots, COMPARED_SLOTS); age++) {
		const uint32_t slot = (loans->latest + slots - age) % slots;
		const struct loan *loan = &loans->loans[slot];

		if (loan->writes == tables_of(own_space)->writes_begun &&
		    overlaps_any(buffers_of(loans, slot), loan->count, range))
			return true;
	}
	return false;
}

static void copy_inline(struct softhca_loans *loans, uint64_t address, uint64_t length)
{
	bool is_early;

	if (!loans->has_fetched || !own_space)
		return;
	pthread_mutex_lock(&ledger_mutex);
	is_early = awaits_answer(loans, (struct range){ address, length });
	pthread_mutex_unlock(&ledger_mutex);
	if (is_early)
		diag_risk(RULE_MISSING_FENCE,
			  "an inline request on %s QP %#x takes the %" PRIu64 " bytes at %#" PRIx64
			  ", which a read or atomic before it has not filled yet; poll first, as "
			  "inline bytes are copied at the post and no fence delays that",
			  loans->queue.device, loans->queue.number, length, address);
}

static void take_all_back(struct softhca_loans *loans)
{
	for (uint32_t slot = 0; slot < loans->queue.slots && loans->outstanding; slot++)
		take_back(loans, slot, false);
}

static void close_queue(struct softhca_loans *loans)
{
	take_all_back(loans);
	pthread_mutex_lock(&ledger_mutex);
	LIST_REMOVE(loans, link);
	pthread_mutex_unlock(&ledger_mutex);
	free(loans->buffers);
	free(loans);
}

const struct softhca_loan_ops check_loan_ops = {
	.open = open_queue,
	.lend = lend,
	.copy_inline = copy_inline,
	.take_back = take_back,
	.take_all_back = take_all_back,
	.close = close_queue,
};

void check_region_ends(uint32_t key)
{
	struct softhca_loans *loans;

	if (!diag_options.check || !poison_is_possible())
		return;
	pthread_mutex_lock(&ledger_mutex);
	LIST_FOREACH(loans, &queues, link) {
		for (uint32_t slot = 0; slot < loans->queue.slots && loans->outstanding; slot++) {
			struct lent_buffer *buffers = buffers_of(loans, slot);

			for (uint32_t i = 0; i < loans->loans[slot].count; i++) {
				if (buffers[i].key == key)
					end_poison(&buffers[i]);
			}
		}
	}
	pthread_mutex_unlock(&ledger_mutex);
}

/* The device has gone, or this is a forked child, whose copies of the buffers are its own. */
void loans_finish(void)
{
	struct softhca_loans *loans;

	pthread_mutex_init(&ledger_mutex, NULL);
	LIST_FOREACH(loans, &queues, link) {
		take_for_scratch(loans);
		for (uint32_t slot = 0; slot < loans->queue.slots; slot++) {
			if (loans->loans[slot].watch.entry)
				loans->loans[slot].watch.entry = NULL;
		}
	}
}
