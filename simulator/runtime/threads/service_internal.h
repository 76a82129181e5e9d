// SPDX-License-Identifier: MIT
/* What the service thread, the socket thread and polling.c need of each other. */
#pragma once

#include "simulator/runtime/service.h"

enum {
	SERVICE_STACK_SIZE = 256 << 10
};

/* Makes the calling thread one that runs callbacks. */
void service_enrol_thread(const char *name);

/* Makes the service thread, if there is one, go round its loop. */
void service_look_again(void);

/* Runs callbacks in the threads' place, unless somebody else is or wants to. */
bool service_stand_in(void);
void service_stand_down(void);

/* Makes the epoll set and its thread, unless they exist. */
int watches_prepare(void);
int watches_control(int operation, struct watch *watch, int fd, uint32_t epoll_events);
bool watches_have_thread(void);
/* The first ends the socket thread. The second follows it, or stands alone in a forked child. */
void watches_stop(void);
void watches_forget(void);

void polling_finish(void);
