// SPDX-License-Identifier: MIT
/* The CM's part in a process's start-up, its forks and its exit. */
#include "simulator/kernel/cm/cm.h"

#include "simulator/kernel/cm/link/mad_link.h"
#include "simulator/kernel/cm/link/tcp_link.h"
#include "simulator/kernel/cm/multicast.h"
#include "simulator/kernel/cm/protocol/connection.h"
#include "simulator/runtime/threads/thread.h"

void cm_start_up(void)
{
	static const struct iwarp_listener listener = { .connection_ended = mpa_qp_ended,
							.stream_ended = mpa_stream_ended };

	iwarp_listen(&listener);
	mad_link_start_up();
}

/* The parent's ids may be half changed by another thread, so the child does not even free them. */
void cm_after_fork(void)
{
	pthread_mutex_init(&cm_mutex, NULL);
	cm_channels_after_fork();
	ids_after_fork();
	tcp_link_after_fork();
	multicast_after_fork();
	local_link_after_fork();
	mad_link_after_fork();
}

/* This very thread may hold the mutex, if it exits from the handler of a fault. */
void cm_at_exit(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	signals_hold();
	if (mad_link_is_in_use() && !pthread_mutex_timedlock(&cm_mutex, &deadline)) {
		mad_link_abandon_all();
		pthread_mutex_unlock(&cm_mutex);
	}
	signals_release();
}
