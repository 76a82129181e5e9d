// SPDX-License-Identifier: MIT
/* Running a command as if nothing stood between it and its caller. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

/* A job is cut short when it is killed or told to end, whatever the command then exits with. */
typedef void (*tidy_function)(bool was_cut_short);

/* Each of these returns the command's wait status, with all signals blocked. */
int run_child(char **command);

/*
 * The same, but no descendant of the command outlives it or the caller, even one that is killed.
 * After the last of them comes tidy_up(), if need be in a child that also leaves the fabric.
 */
int run_kept_child(char **command, tidy_function tidy_up);

/* Stops or dies, as the signal's default action says. */
void suffer(int number);

/* The rest is what those two share. */

/* What the command would have inherited without us. */
struct inheritance {
	sigset_t mask;
	sighandler_t on_child;
};

/* What a child tells of the command, when that is the child's own child. It is shared memory. */
struct relay {
	_Atomic pid_t command;
	_Atomic int stop;     /* a wait status that has not been taken yet, or 0; SIGCHLD follows */
	int end;	      /* the last wait status, once the child has exited */
	bool has_finished;    /* the child has killed all that was left */
	bool was_told_to_end; /* supervise() has seen such a signal */
};

void block_signals(struct inheritance *inheritance);

/* Explains errno, and returns a wait status. */
int cannot_start(char **command);

_Noreturn void become_command(char **command, const struct inheritance *inheritance, pid_t parent);

/* Returns the command's wait status. Without a relay, the child is the command. */
int supervise(pid_t child, struct relay *relay);
