// SPDX-License-Identifier: MIT
/*
 * A bus holds its mutex only with signals held off. So a signal handler that forks, faults or rings
 * a doorbell never finds it held by the thread that it interrupted.
 */
#pragma once

#include "simulator/runtime/threads/thread.h"

static inline void bus_lock(pthread_mutex_t *mutex)
{
	signals_hold();
	pthread_mutex_lock(mutex);
}

static inline void bus_unlock(pthread_mutex_t *mutex)
{
	pthread_mutex_unlock(mutex);
	signals_release();
}
