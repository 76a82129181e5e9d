// SPDX-License-Identifier: MIT
/* A fault in the adapter's own copy is a finding, and every other is the program's. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/memory/owner.h"

enum damage {
	UNMAPPED,
	PROTECTED,
	TRUNCATED
};

static uint8_t *damaged;
static sigjmp_buf after_fault;
static uint8_t alternate_stack[1 << 17];
static volatile sig_atomic_t on_alternate_stack, handled;

static void handle(int number, siginfo_t *info, void *context)
{
	const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

	(void)context;
	on_alternate_stack = frame - (uintptr_t)alternate_stack < sizeof(alternate_stack);
	handled = info->si_addr == damaged ? number : -1;
	siglongjmp(after_fault, 1);
}

static void write_to_damaged(struct end *e)
{
	struct link *link = LINK_OPEN(e);
	struct ibv_sge sge = end_sge(e, 0, 100);
	struct ibv_send_wr wr = link_request(link, IBV_WR_RDMA_WRITE, 0, &sge, 1);
	const int fd = memfd_create("damaged", 0);

	OK(ftruncate(fd, PAGE));
	damaged = mmap(map_pages(1), PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
	aim_request(&wr, (uintptr_t)damaged, end_mr(e, e->pd, damaged, PAGE, ACCESS_ALL)->rkey);
	if (e->scenario->arg == UNMAPPED)
		OK(munmap(damaged, PAGE));
	else if (e->scenario->arg == PROTECTED)
		OK(mprotect(damaged, PAGE, PROT_READ));
	else
		OK(ftruncate(fd, 0));
	post_request(link, &wr);
	expect_wc(link->send_cq, 0, IBV_WC_REM_OP_ERR);
	expect_finding("stale-registration", NULL);
	allow_leftovers(e);
}

static void with_signals_blocked(struct end *e)
{
	sigset_t all, before, after;

	link_prove(LINK_OPEN(e));
	sigfillset(&all);
	OK(pthread_sigmask(SIG_BLOCK, &all, &before));
	write_to_damaged(e);
	OK(pthread_sigmask(SIG_SETMASK, &before, &after));
	assert_true(sigismember(&after, SIGSEGV) && sigismember(&after, SIGBUS));
}

static int signal_of(const struct end *e)
{
	return e->scenario->arg == TRUNCATED ? SIGBUS : SIGSEGV;
}

static void set_handler(int number)
{
	const stack_t stack = { .ss_sp = alternate_stack, .ss_size = sizeof(alternate_stack) };
	const struct sigaction action = { .sa_sigaction = handle,
					  .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND };

	OK(sigaltstack(&stack, NULL));
	OK(sigaction(number, &action, NULL));
}

/* The handler gets the first fault, and the second is fatal. */
static void check_own_faults(int number)
{
	struct sigaction action;
	pid_t child;
	int status;

	OK(sigaction(number, NULL, &action));
	assert_true(action.sa_sigaction == handle && (action.sa_flags & SA_RESETHAND));
	if (!sigsetjmp(after_fault, 1))
		*(volatile uint8_t *)damaged = 1;
	assert_int_equal(handled, number);
	assert_true(on_alternate_stack);
	OK(sigaction(number, NULL, &action));
	assert_true(action.sa_handler == SIG_DFL);
	child = fork();
	if (!child) {
		prctl(PR_SET_DUMPABLE, 0);
		*(volatile uint8_t *)damaged = 1;
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == number);
}

static void handler_set_after_opening(struct end *e)
{
	set_handler(signal_of(e));
	write_to_damaged(e);
	assert_int_equal(handled, 0);
	check_own_faults(signal_of(e));
}

static void handler_set_before_opening(struct end *e)
{
	struct ibv_device **devices;
	struct ibv_context *context;

	set_handler(signal_of(e));
	devices = MUST(ibv_get_device_list(NULL));
	context = MUST(ibv_open_device(devices[0]));
	damaged = map_pages(1) + PAGE;
	check_own_faults(signal_of(e));
	OK(ibv_close_device(context));
	ibv_free_device_list(devices);
}

/* The simulator's thread is the only one that does not block it. */
static void sent_signal_stays_pending(struct end *e)
{
	struct ibv_device **devices;
	struct ibv_context *context;
	siginfo_t info;
	sigset_t set;

	(void)e;
	sigemptyset(&set);
	sigaddset(&set, SIGBUS);
	OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
	devices = MUST(ibv_get_device_list(NULL));
	context = MUST(ibv_open_device(devices[0]));
	OK(kill(getpid(), SIGBUS));
	usleep(QUIET_MS * 1000);
	assert_int_equal(sigwaitinfo(&set, &info), SIGBUS);
	assert_int_equal(info.si_pid, getpid());
	OK(ibv_close_device(context));
	ibv_free_device_list(devices);
}

static const struct scenario scenarios[] = {
	SOLO(write_to_damaged, .arg = UNMAPPED),
	SOLO(write_to_damaged, .arg = PROTECTED),
	SOLO(write_to_damaged, .arg = TRUNCATED),
	SOLO(with_signals_blocked, .arg = UNMAPPED),
	SOLO(with_signals_blocked, .arg = PROTECTED),
	SOLO(with_signals_blocked, .arg = TRUNCATED),
	SOLO(handler_set_after_opening, .arg = PROTECTED),
	SOLO(handler_set_after_opening, .arg = TRUNCATED),
	SOLO(handler_set_before_opening, .arg = PROTECTED, .bare = true),
	SOLO(sent_signal_stays_pending, .bare = true),
};
HARNESS_MAIN(scenarios)
