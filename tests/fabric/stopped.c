// SPDX-License-Identifier: MIT
/*
 * One process changes the fabric's groups, flows, XRC domains and faults without a pause, and is
 * stopped or killed at random. Each time, another must still be able to do all of that.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/softhca.h"
#include "tests/preload/loopback.h"

enum {
	VICTIMS = 8,
	STOPS = 40,
	PATIENCE = 60 /* seconds */
};

static struct {
	atomic_bool running, domain_is_taken;
} * shared;

static int domain_file;
static struct loopback loopback;
static struct ibv_qp *datagram, *raw;

static struct ibv_qp *make_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = { .send_cq = loopback.cq,
					 .recv_cq = loopback.cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = type };
	struct ibv_qp *qp = ibv_create_qp(loopback.pd, &init);

	REQUIRE(qp);
	return qp;
}

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	REQUIRE(devices && (loopback.context = ibv_open_device(devices[0])));
	ibv_free_device_list(devices);
	REQUIRE((loopback.pd = ibv_alloc_pd(loopback.context)));
	REQUIRE((loopback.cq = ibv_create_cq(loopback.context, 1, NULL, NULL, 0)));
	datagram = make_qp(IBV_QPT_UD);
	raw = make_qp(IBV_QPT_RAW_PACKET);
}

static struct ibv_xrcd *open_domain(int flags)
{
	return ibv_open_xrcd(
		loopback.context,
		&(struct ibv_xrcd_init_attr){ IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					      domain_file, flags });
}

static enum ibv_port_state port_state(uint8_t port)
{
	struct ibv_port_attr attr;

	REQUIRE(!ibv_query_port(loopback.context, port, &attr));
	return attr.state;
}

static void change_everything(uint8_t port)
{
	const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct ibv_flow_attr rule = { .type = IBV_FLOW_ATTR_ALL_DEFAULT,
				      .size = sizeof(rule),
				      .port = 1 };
	struct ibv_xrcd *domain = open_domain(O_CREAT | O_EXCL);
	struct ibv_flow *flow;
	int fault;

	REQUIRE(domain ? !atomic_exchange(&shared->domain_is_taken, true) : errno == EINVAL);
	REQUIRE(!ibv_attach_mcast(datagram, &group, 0) && !ibv_detach_mcast(datagram, &group, 0));
	if (domain) {
		shared->domain_is_taken = false;
		REQUIRE(!ibv_close_xrcd(domain));
	}
	flow = ibv_create_flow(raw, &rule);
	REQUIRE(flow && !ibv_destroy_flow(flow));
	fault = softhca_fault_inject(port == 1 ? "link-down:port=1" : "link-down:port=2");
	REQUIRE(fault >= 0 && softhca_fault_count(fault) == 1 && port_state(port) == IBV_PORT_DOWN);
	REQUIRE(!softhca_fault_remove(fault) && port_state(port) == IBV_PORT_ACTIVE);
}

static _Noreturn void be_victim(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	open_device();
	for (;;) {
		change_everything(2);
		shared->running = true;
	}
}

static void torment(void)
{
	struct ibv_xrcd *domain;
	pid_t victim;
	int status;

	shared->running = false;
	victim = fork();
	REQUIRE(victim >= 0);
	if (!victim)
		be_victim();
	while (!shared->running)
		usleep(1000);
	for (int i = 0; i < STOPS; i++) {
		REQUIRE(!kill(victim, SIGCONT));
		change_everything(1);
		usleep(lrand48() % 500);
		REQUIRE(!kill(victim, SIGSTOP));
		REQUIRE(waitpid(victim, &status, WUNTRACED) == victim && WIFSTOPPED(status));
		change_everything(1);
	}
	REQUIRE(!kill(victim, SIGKILL) && waitpid(victim, NULL, 0) == victim);
	shared->domain_is_taken = false;
	change_everything(1);
	/* Nothing of the victim's is left. */
	REQUIRE(port_state(2) == IBV_PORT_ACTIVE);
	domain = open_domain(O_CREAT | O_EXCL);
	REQUIRE(domain && !ibv_close_xrcd(domain));
}

int main(void)
{
	alarm(PATIENCE);
	srand48(1);
	domain_file = memfd_create("domain", 0);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	REQUIRE(domain_file >= 0 && shared != MAP_FAILED);
	open_device();
	for (int i = 0; i < VICTIMS; i++)
		torment();
	return EXIT_SUCCESS;
}
