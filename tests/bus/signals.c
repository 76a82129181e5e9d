// SPDX-License-Identifier: MIT
/* The trap bus beside a program's own use of SIGSEGV. Each case runs in a child. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/preload/loopback.h"

enum {
	HANDLED = 42,
	PATIENCE_SECONDS = 120,
	ROUNDS = 100
};

struct signal_case {
	void (*body)(void);
	int wait_status;
};

static struct loopback loopback;
static volatile char *guarded;
static volatile sig_atomic_t calls;

static void open_and_exchange(void)
{
	loopback_open(&loopback);
	loopback_exchange(&loopback);
}

static bool is_blocked(int number)
{
	sigset_t mask;

	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	return sigismember(&mask, number);
}

static void unguard(int number, siginfo_t *info, void *context)
{
	REQUIRE(number == SIGSEGV && info->si_addr == guarded && context);
	REQUIRE(is_blocked(SIGSEGV) && is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
	REQUIRE(!mprotect((void *)guarded, 1, PROT_READ | PROT_WRITE));
	calls++;
}

static void count(int number)
{
	(void)number;
	calls++;
}

static void leave(int number)
{
	(void)number;
	_exit(calls == 1 ? HANDLED : 1);
}

static void install_unguard(void)
{
	struct sigaction action = { .sa_sigaction = unguard, .sa_flags = SA_SIGINFO }, old;

	sigaddset(&action.sa_mask, SIGUSR1);
	REQUIRE(!sigaction(SIGSEGV, &action, &old) && old.sa_handler == SIG_DFL);
}

static void check_unguard(void)
{
	struct sigaction present;

	loopback_exchange(&loopback);
	REQUIRE(calls == 0);
	*guarded = 7;
	REQUIRE(calls == 1 && *guarded == 7);
	loopback_exchange(&loopback);
	REQUIRE(!sigaction(SIGSEGV, NULL, &present) && present.sa_sigaction == unguard);
}

static void handler_set_before(void)
{
	install_unguard();
	loopback_open(&loopback);
	check_unguard();
}

static void handler_set_after(void)
{
	loopback_open(&loopback);
	install_unguard();
	check_unguard();
}

static void crash_after_exchange(void)
{
	loopback_exchange(&loopback);
	calls = 1;
	*guarded = 1;
}

static void signal_called_before(void)
{
	signal(SIGSEGV, leave);
	loopback_open(&loopback);
	crash_after_exchange();
}

static void signal_called_after(void)
{
	loopback_open(&loopback);
	REQUIRE(signal(SIGSEGV, count) == SIG_DFL);
	REQUIRE(sysv_signal(SIGSEGV, leave) == count);
	crash_after_exchange();
}

static void crash_without_handler(void)
{
	loopback_open(&loopback);
	crash_after_exchange();
}

static void crash_while_ignored(void)
{
	loopback_open(&loopback);
	signal(SIGSEGV, SIG_IGN);
	crash_after_exchange();
}

static void one_shot_handler_then_crash(void)
{
	loopback_open(&loopback);
	sysv_signal(SIGSEGV, count);
	crash_after_exchange();
}

static void sent_signal_kills(void)
{
	open_and_exchange();
	raise(SIGSEGV);
}

static void sent_signal_is_ignored_or_handled(void)
{
	open_and_exchange();
	signal(SIGSEGV, SIG_IGN);
	raise(SIGSEGV);
	signal(SIGSEGV, count);
	raise(SIGSEGV);
	REQUIRE(calls == 1);
	loopback_exchange(&loopback);
}

static void *exchange_in_thread(void *unused)
{
	loopback_exchange(&loopback);
	return unused;
}

static void all_signals_blocked(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all, before;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	open_and_exchange();
	REQUIRE(is_blocked(SIGSEGV));
	pthread_attr_init(&attributes);
	for (int by_attribute = 0; by_attribute < 2; by_attribute++) {
		REQUIRE(!pthread_create(&thread, &attributes, exchange_in_thread, NULL));
		pthread_join(thread, NULL);
		pthread_attr_setsigmask_np(&attributes, &all);
	}
	pthread_attr_destroy(&attributes);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	REQUIRE(!is_blocked(SIGSEGV));
}

/* As if it had been inherited. */
static void blocked_behind_the_wrappers(void)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, SIGSEGV);
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &only, NULL, NSIG / 8);
	open_and_exchange();
}

static void exchange_in_handler(int number)
{
	count(number);
	loopback_exchange(&loopback);
}

static void post_from_a_handler_that_blocks_all(void)
{
	struct sigaction action = { .sa_handler = exchange_in_handler }, present;

	sigfillset(&action.sa_mask);
	sigaction(SIGUSR1, &action, NULL);
	loopback_open(&loopback);
	raise(SIGUSR1);
	sigaction(SIGUSR1, NULL, &present);
	REQUIRE(calls == 1 && sigismember(&present.sa_mask, SIGSEGV));
}

#ifdef __SANITIZE_ADDRESS__
#define HANDLER_FRAMES 32768
#else
#define HANDLER_FRAMES 2048
#endif

/* Room for Linux's frame and little else, above a page that faults. */
static void use_small_alternate_stack(void)
{
	const size_t size = sysconf(_SC_MINSIGSTKSZ) + HANDLER_FRAMES, guard = 1 << 20;
	char *area = mmap(NULL, guard + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct sigaction action = { .sa_handler = leave, .sa_flags = SA_ONSTACK };

	REQUIRE(!mprotect(area + guard, size, PROT_READ | PROT_WRITE));
	REQUIRE(!sigaltstack(&(stack_t){ .ss_sp = area + guard, .ss_size = size }, NULL));
	REQUIRE(!sigaction(SIGSEGV, &action, NULL));
}

static void *overflow_stack(void *unused)
{
	use_small_alternate_stack();
	loopback_exchange(&loopback);
	calls = 1;
	while (calls)
		*(volatile char *)alloca(256 + calls) = 0;
	return unused;
}

static void stack_overflow_on_a_small_alternate_stack(void)
{
	pthread_t thread;

	loopback_open(&loopback);
	REQUIRE(!pthread_create(&thread, NULL, overflow_stack, NULL));
	pthread_join(thread, NULL);
}

static atomic_int exchanges;
static atomic_bool finished;

/* Each thread of Go's runtime has one. */
static void *exchange_with_alternate_stack(void *unused)
{
	stack_t before, after;

	use_small_alternate_stack();
	REQUIRE(!sigaltstack(NULL, &before));
	while (!finished) {
		loopback_exchange(&loopback);
		exchanges++;
	}
	REQUIRE(!sigaltstack(NULL, &after));
	REQUIRE(after.ss_sp == before.ss_sp && after.ss_size == before.ss_size && !after.ss_flags);
	return unused;
}

static void setgid_beside_an_alternate_stack(void)
{
	pthread_t thread;

	loopback_open(&loopback);
	REQUIRE(!pthread_create(&thread, NULL, exchange_with_alternate_stack, NULL));
	for (int round = 0; round < ROUNDS || exchanges < ROUNDS; round++) {
		REQUIRE(!setgid(getgid()));
		usleep(20);
	}
	finished = true;
	pthread_join(thread, NULL);
}

static void *post_with_cancellation_pending(void *unused)
{
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *bad;
	struct ibv_recv_wr receive = { 0 }, *bad_receive;

	use_small_alternate_stack();
	REQUIRE(!ibv_req_notify_cq(loopback.cq, 0));
	REQUIRE(!ibv_post_recv(loopback.qp, &receive, &bad_receive));
	pthread_cancel(pthread_self());
	REQUIRE(!ibv_post_send(loopback.qp, &request, &bad));
	finished = true;
	pthread_testcancel();
	return unused;
}

static void a_doorbell_is_no_cancellation_point(void)
{
	struct ibv_wc completions[2];
	pthread_t thread;
	void *result;

	loopback_open(&loopback);
	REQUIRE(!pthread_create(&thread, NULL, post_with_cancellation_pending, NULL));
	REQUIRE(!pthread_join(thread, &result) && result == PTHREAD_CANCELED && finished);
	for (int count = 0; count < 2;)
		count += ibv_poll_cq(loopback.cq, 2 - count, completions + count);
	REQUIRE(!completions[0].status && !completions[1].status);
}

/* Gives commands, during which the bus takes its lock, until the handler has run so often. */
static void interrupt_commands(void (*handler)(int), int times)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGVTALRM };
	struct ibv_port_attr port;
	timer_t timer;

	REQUIRE(!sigaction(SIGVTALRM, &(struct sigaction){ .sa_handler = handler }, NULL));
	REQUIRE(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	while (calls < times) {
		const sig_atomic_t seen = calls;

		REQUIRE(!timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 20000 },
				       NULL));
		while (calls == seen)
			REQUIRE(!ibv_query_port(loopback.context, 1, &port));
	}
}

static void fault_on_purpose(int number)
{
	(void)number;
	REQUIRE(!mprotect((void *)guarded, 1, PROT_READ));
	*guarded = 1;
}

static void a_handler_faults_during_commands(void)
{
	loopback_open(&loopback);
	install_unguard();
	interrupt_commands(fault_on_purpose, 10 * ROUNDS);
}

static void fork_and_wait(int number)
{
	const pid_t child = fork();
	int status;

	if (!child)
		_exit(0);
	REQUIRE(waitpid(child, &status, 0) == child && !status);
	count(number);
}

static void a_handler_forks_during_commands(void)
{
	loopback_open(&loopback);
	interrupt_commands(fork_and_wait, ROUNDS);
	loopback_exchange(&loopback);
}

static void vfork_child_resets_its_own_handler(void)
{
	pid_t child;

	loopback_open(&loopback);
	install_unguard();
	child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): as Python does
	if (!child) {
		signal(SIGSEGV, SIG_DFL); // NOLINT(clang-analyzer-unix.Vfork)
		_exit(0);
	}
	waitpid(child, NULL, 0);
	check_unguard();
}

static void run_case(void **state)
{
	const struct signal_case *signal_case = *state;
	const pid_t child = fork();
	int status;

	if (!child) {
		alarm(PATIENCE_SECONDS);
		signal(SIGSEGV, SIG_DFL);
		if (WIFSIGNALED(signal_case->wait_status))
			setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		guarded = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		signal_case->body();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status & ~WCOREFLAG, signal_case->wait_status);
}

#define CASE(function, status)                                                                   \
	{                                                                                        \
		.name = #function, .test_func = run_case, .initial_state = &(struct signal_case) \
		{                                                                                \
			function, status                                                         \
		}                                                                                \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(handler_set_before, 0),
		CASE(handler_set_after, 0),
		CASE(signal_called_before, W_EXITCODE(HANDLED, 0)),
		CASE(signal_called_after, W_EXITCODE(HANDLED, 0)),
		CASE(crash_without_handler, SIGSEGV),
		CASE(crash_while_ignored, SIGSEGV),
		CASE(one_shot_handler_then_crash, SIGSEGV),
		CASE(sent_signal_kills, SIGSEGV),
		CASE(sent_signal_is_ignored_or_handled, 0),
		CASE(all_signals_blocked, 0),
		CASE(blocked_behind_the_wrappers, 0),
		CASE(post_from_a_handler_that_blocks_all, 0),
		CASE(stack_overflow_on_a_small_alternate_stack, W_EXITCODE(HANDLED, 0)),
		CASE(setgid_beside_an_alternate_stack, 0),
		CASE(a_doorbell_is_no_cancellation_point, 0),
		CASE(a_handler_faults_during_commands, 0),
		CASE(a_handler_forks_during_commands, 0),
		CASE(vfork_child_resets_its_own_handler, 0),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
