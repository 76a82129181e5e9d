// SPDX-License-Identifier: MIT
/* Walks the table of steps. */
#include "simulator/runtime/steps.h"

#include <errno.h>
#include <stdlib.h>

static const struct steps *first, *end;

static void run(void (*step)(void))
{
	const int saved_errno = errno;

	if (step)
		step();
	errno = saved_errno;
}

static void before_fork(void)
{
	for (const struct steps *row = first; row != end; row++)
		run(row->before_fork);
}

static void in_parent(void)
{
	for (const struct steps *row = end; row != first; row--)
		run(row[-1].in_parent);
}

static void in_child(void)
{
	for (const struct steps *row = end; row != first; row--)
		run(row[-1].in_child);
}

static void last(int status, void *unused)
{
	(void)status, (void)unused;
	for (const struct steps *row = end; row != first; row--)
		run(row[-1].last);
}

const struct fork_handlers *steps_start(const struct steps *table, size_t count)
{
	static const struct fork_handlers handlers = { before_fork, in_parent, in_child };

	first = table;
	end = table + count;
	for (const struct steps *row = first; row != end; row++)
		run(row->start_up);
	return &handlers;
}

void steps_exit(void)
{
	/* A handler that a destructor adds runs after all other destructors. */
	on_exit(last, NULL);
	for (const struct steps *row = end; row != first; row--)
		run(row[-1].at_exit);
}
