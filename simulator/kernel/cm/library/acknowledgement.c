// SPDX-License-Identifier: MIT
/*
 * Finds librdmacm's count of acknowledged events. The name that it gives an id or a join is the
 * address of a private structure, which is believed only if it holds the right handle.
 */
#include "simulator/kernel/cm/library/acknowledgement.h"

#include <stdio.h>

#include "simulator/kernel/cm/faults.h"
#include "simulator/kernel/uverbs/waits.h"
#include "simulator/memory/user.h"

struct library_id {
	/* struct rdma_cm_id */
	struct {
		void *verbs, *channel, *context, *qp;
		struct {
			struct {
				struct sockaddr_storage source, destination;
			} addresses;
			struct {
				union ibv_gid source, destination;
				__be16 pkey;
			} infiniband;
			void *paths;
			int path_count;
		} route;
		int port_space;
		uint8_t port;
		void *event; /* of a synchronous id, which the library acknowledges by itself */
		void *queues[6];
		int qp_type;
	} id;
	void *device, *connect_data;
	size_t connect_length;
	uint32_t acknowledged;
	int connect_error, is_synchronous;
	pthread_cond_t condition;
	pthread_mutex_t mutex;
	uint32_t handle;
};
static_assert(sizeof(void *) != 8 || offsetof(struct library_id, acknowledged) == 440, "librdmacm");

struct library_join {
	void *next;
	struct {
		void *id, *context;
	} owner;
	uint32_t acknowledged;
	pthread_cond_t condition;
	uint32_t handle;
};

static void watch_call(const struct cm_id *id, struct unacknowledged *wait, const char *call)
{
	wait->fetched_by_another = !pthread_equal(id->last_fetcher, pthread_self());
	wait->kind = "CM";
	wait->cure = "rdma_ack_cm_event";
	snprintf(wait->subject, sizeof(wait->subject), "%s()", call);
	wait_for_counter(wait);
}

void cm_watch_id(const struct cm_id *id, const char *call)
{
	struct library_id seen;

	if (!diag_checks(RULE_MISSED_EVENT) || !id->events_reported ||
	    copy_from_user(&seen, id->uid, sizeof(seen)) || seen.handle != id->number)
		return;
	watch_call(id,
		   &(struct unacknowledged){
			   .identity = id->uid + offsetof(struct library_id, id.route.addresses),
			   .identity_length = sizeof(seen.id.route.addresses),
			   .counter = id->uid + offsetof(struct library_id, acknowledged),
			   .delivered = id->events_reported - !!seen.id.event,
			   .latest = cm_event_name(id->last_reported) },
		   call);
}

void cm_watch_group(const struct cm_group *group)
{
	struct library_join seen;

	if (!diag_checks(RULE_MISSED_EVENT) || !group->events_reported ||
	    copy_from_user(&seen, group->uid, sizeof(seen)) || seen.handle != group->number)
		return;
	watch_call(group->id,
		   &(struct unacknowledged){
			   .identity = group->uid + offsetof(struct library_join, owner),
			   .identity_length = sizeof(seen.owner),
			   .counter = group->uid + offsetof(struct library_join, acknowledged),
			   .delivered = group->events_reported },
		   "rdma_leave_multicast");
}
