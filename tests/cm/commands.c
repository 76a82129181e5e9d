// SPDX-License-Identifier: MIT
/* Commands written by hand: those of other releases of librdmacm, and those that none writes. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/harness.h"

#include <rdma/rdma_user_cm.h>

enum {
	COMMAND_WRITE_EVENT = 24,
	EVENT_ADDR_RESOLVED = 0,
	EVENT_USER = 18,
	UID = 0x1234,
};

/* Gives 0 or an errno. */
static int write_command(int fd, uint32_t number, const void *payload, size_t size, size_t room)
{
	const struct rdma_ucm_cmd_hdr header = { number, size, room };
	uint8_t bytes[512];
	ssize_t result;

	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), payload, size);
	result = write(fd, bytes, sizeof(header) + size);
	if (result < 0)
		return errno;
	assert_int_equal(result, sizeof(header) + size);
	return 0;
}

#define COMMAND(fd, number, room, type, ...) \
	write_command(fd, number, &(struct type){ __VA_ARGS__ }, sizeof(struct type), room)

static int open_channel(void)
{
	const int fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_CLOEXEC);
	struct stat status;

	OK(fstat(fd, &status));
	assert_true(S_ISCHR(status.st_mode));
	return fd;
}

static uint32_t create_id(int fd)
{
	uint32_t id = UINT32_MAX;

	OK(COMMAND(fd, RDMA_USER_CM_CMD_CREATE_ID, sizeof(id), rdma_ucm_create_id, .uid = UID,
		   .response = (uintptr_t)&id, .ps = RDMA_PS_TCP));
	return id;
}

static int get_event(int fd, struct rdma_ucm_event_resp *event, size_t room)
{
	return COMMAND(fd, RDMA_USER_CM_CMD_GET_EVENT, room, rdma_ucm_get_event,
		       .response = (uintptr_t)event);
}

static struct sockaddr_in6 own_address(const struct end *e)
{
	const struct sockaddr_in ipv4 = { AF_INET, htons(7471), e->address[0], { 0 } };
	struct sockaddr_in6 address = { 0 };

	memcpy(&address, &ipv4, sizeof(ipv4));
	return address;
}

static int bind_ip(const struct end *e, int fd, uint32_t id)
{
	return COMMAND(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, .addr = own_address(e),
		       .id = id);
}

static void commands_from_before_af_ib_work(struct end *e)
{
	const size_t short_event = offsetof(struct rdma_ucm_event_resp, reserved);
	const struct sockaddr_in6 address = own_address(e);
	const int fd = open_channel();
	const uint32_t id = create_id(fd);
	struct rdma_ucm_event_resp *event = (void *)e->buffer;
	struct rdma_ucm_query_route_resp route = { 0 };
	uint32_t reported = 0;

	OK(bind_ip(e, fd, id));
	OK(COMMAND(fd, RDMA_USER_CM_CMD_RESOLVE_IP, 0, rdma_ucm_resolve_ip, .dst_addr = address,
		   .id = id, .timeout_ms = 1));
	OK(get_event(fd, event, short_event));
	assert_int_equal(event->event, EVENT_ADDR_RESOLVED);
	assert_int_equal(event->uid, UID);
	check_poison(e->buffer + short_event, sizeof(*event) - short_event);
	OK(COMMAND(fd, RDMA_USER_CM_CMD_RESOLVE_ROUTE, 0, rdma_ucm_resolve_route, id, 1));
	OK(COMMAND(fd, RDMA_USER_CM_CMD_QUERY_ROUTE, sizeof(route), rdma_ucm_query,
		   .response = (uintptr_t)&route, .id = id));
	assert_int_equal(route.node_guid, e->device.node_guid);
	assert_int_equal(route.num_paths, has(e, TRAIT_IB_TRANSPORT));
	assert_memory_equal(route.ib_route[0].sgid, &e->gid, sizeof(e->gid));
	assert_memory_equal(&route.dst_addr, &address, sizeof(address));
	OK(COMMAND(fd, RDMA_USER_CM_CMD_DESTROY_ID, sizeof(reported), rdma_ucm_destroy_id,
		   .response = (uintptr_t)&reported, .id = id));
	assert_int_equal(reported, 1);
	OK(close(fd));
}

struct user_event {
	uint32_t id, reserved, event, status;
	uint64_t argument;
};

static void program_can_queue_an_event(struct end *e)
{
	const int fd = open_channel();
	const uint32_t id = create_id(fd);
	const uint64_t argument = UINT64_C(0x1122334455667788);
	struct rdma_ucm_event_resp *event = (void *)e->buffer;

	OK(COMMAND(fd, COMMAND_WRITE_EVENT, 0, user_event, id, 0, EVENT_USER, 5, argument));
	OK(get_event(fd, event, sizeof(*event)));
	assert_int_equal(event->event, EVENT_USER);
	assert_int_equal(event->status, 5);
	assert_memory_equal(&event->param, &argument, sizeof(argument));
	assert_int_equal(COMMAND(fd, COMMAND_WRITE_EVENT, 0, user_event, .id = id), EINVAL);
	expect_finding("bad-command", "rdma_write_cm_event");
	OK(close(fd));
}

static void bad_commands_are_refused(struct end *e)
{
	const int fd = open_channel(), other = open_channel();
	const uint32_t id = create_id(fd);
	struct rdma_ucm_event_resp *event = (void *)e->buffer;

	assert_int_equal(write(fd, "", 1), -1);
	assert_int_equal(errno, EINVAL);
	assert_int_equal(COMMAND(fd, 99, 0, rdma_ucm_disconnect, id), EINVAL);
	assert_int_equal(COMMAND(fd, RDMA_USER_CM_CMD_CONNECT, 0, rdma_ucm_disconnect, id), EINVAL);
	assert_int_equal(COMMAND(fd, RDMA_USER_CM_CMD_GET_OPTION, 0, rdma_ucm_disconnect, id),
			 ENOSYS);
	assert_int_equal(bind_ip(e, fd, id + 1), ENOENT);
	assert_int_equal(bind_ip(e, other, id), EINVAL);
	assert_int_equal(COMMAND(fd, RDMA_USER_CM_CMD_BIND, 0, rdma_ucm_bind, .id = id,
				 .addr_size = 5, .addr.ss_family = AF_INET),
			 EINVAL);
	assert_int_equal(COMMAND(fd, RDMA_USER_CM_CMD_SET_OPTION, 0, rdma_ucm_set_option, .id = id,
				 .optlen = 1),
			 EFAULT);
	assert_int_equal(COMMAND(fd, RDMA_USER_CM_CMD_MIGRATE_ID, 4, rdma_ucm_migrate_id, .id = id,
				 .fd = STDERR_FILENO),
			 EINVAL);

	/* An event that could not be handed over stays queued. */
	OK(COMMAND(fd, COMMAND_WRITE_EVENT, 0, user_event, .id = id, .event = EVENT_USER));
	assert_int_equal(get_event(fd, event, 8), ENOSPC);
	assert_int_equal(get_event(fd, NULL, sizeof(*event)), EFAULT);
	OK(get_event(fd, event, sizeof(*event)));
	expect_finding("bad-command", "belongs to another channel");
	expect_finding("unsupported", "options cannot be read");
	OK(close(fd) | close(other));
}

/* No random command may crash the CM, or leave anything behind once its channel is closed. */
static void random_commands_do_no_harm(struct end *e)
{
	int fd = open_channel();
	unsigned seed = 7, succeeded = 0;

	OK(fcntl(fd, F_SETFL, O_NONBLOCK));
	for (int i = 0; i < 4; i++)
		create_id(fd);
	for (int round = 0; round < 20000; round++) {
		uint32_t words[80] = { 0 };

		for (size_t i = 0; i < COUNT_OF(words); i++)
			words[i] = rand_r(&seed) % 2 ? 0 : rand_r(&seed) % 4;
		if (rand_r(&seed) % 2)
			memcpy(words, &e->buffer, sizeof(e->buffer));
		succeeded += !write_command(fd, rand_r(&seed) % 26, words,
					    rand_r(&seed) % sizeof(words), rand_r(&seed) % 500);
		if (round % 100 == 0)
			create_id(fd);
	}
	assert_true(succeeded > 100);
	OK(close(fd));
	fd = open_channel();
	assert_int_equal(create_id(fd), 0);
	OK(close(fd));
}

static void *wait_forever(void *fd)
{
	static struct rdma_ucm_event_resp event;

	harness_fail("the wait ended with errno %d", get_event(*(int *)fd, &event, sizeof(event)));
}

/* The port is free again only if the cancelled thread has let go of the channel. */
static void last_close_frees_the_ids(struct end *e)
{
	int fd = open_channel();
	const int copy = dup(fd), other = open_channel();
	const uint32_t id = create_id(other);
	pthread_t thread;
	void *result;

	OK(bind_ip(e, copy, create_id(fd)));
	OK(pthread_create(&thread, NULL, wait_forever, &fd));
	usleep(QUIET_MS * 1000);
	OK(pthread_cancel(thread));
	OK(pthread_join(thread, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);
	OK(close(fd));
	assert_int_equal(bind_ip(e, other, id), EADDRINUSE);
	expect_finding("connection", "has bound");
	OK(close(copy));
	OK(bind_ip(e, other, id));
	OK(close(other));
}

static const struct scenario scenarios[] = {
	SOLO(commands_from_before_af_ib_work),
	SOLO(program_can_queue_an_event),
	SOLO(bad_commands_are_refused),
	SOLO(random_commands_do_no_harm, .options = "--quiet"),
	SOLO(last_close_frees_the_ids),
};

HARNESS_MAIN(scenarios)
