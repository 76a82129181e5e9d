// SPDX-License-Identifier: MIT
/* Running a command as if nothing stood between it and its caller. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Each of these returns the command's wait status, with all signals blocked. */
int run_child(char **command);

/*
 * The same, but no descendant of the command outlives it or the caller, even one that is killed.
 * After the last of them, tidy_up() is called in a child that outlasts the caller if need be.
 */
int run_kept_child(char **command, void (*tidy_up)(void));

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
	_Atomic int stop;  /* a wait status that has not been taken yet, or 0; SIGCHLD follows */
	int end;	   /* the last wait status, once the child has exited */
	bool has_finished; /* the child has killed all that was left */
};

void block_signals(struct inheritance *inheritance);

/* Explains errno, and returns a wait status. */
int cannot_start(char **command);

_Noreturn void become_command(char **command, const struct inheritance *inheritance, pid_t parent);

/* Returns the command's wait status. Without a relay, the child is the command. */
int supervise(pid_t child, struct relay *relay);
