// SPDX-License-Identifier: MIT
/* Interfaces, binding, and which addresses reach which ports. */
#include <ifaddrs.h>
#include <infiniband/ib.h>
#include <net/if.h>
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tests/cm/cm_end.h"

static int bind_to(struct rdma_cm_id *id, const char *text, uint16_t port)
{
	union address address = address_of(text, port);

	return rdma_bind_addr(id, &address.any);
}

static void set_flag(struct rdma_cm_id *id, int name, int value)
{
	OK(rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof(value)));
}

static void connect_and_talk(struct cm_end *cm)
{
	cm_end_prepare(cm);
	cm_end_request(cm);
	cm_end_establish(cm);
	cm_end_talk(cm);
}

static void check_interface(const struct ifaddrs *entry)
{
	struct ifreq request = { 0 };
	const int fd = socket(AF_INET, SOCK_DGRAM, 0);
	char name[IF_NAMESIZE];

	assert_string_equal(MUST(if_indextoname(if_nametoindex(entry->ifa_name), name)),
			    entry->ifa_name);
	memcpy(request.ifr_name, name, strlen(name));
	OK(ioctl(fd, SIOCGIFADDR, &request));
	assert_memory_equal(&request.ifr_addr, entry->ifa_addr, sizeof(struct sockaddr_in));
	OK(ioctl(fd, SIOCGIFFLAGS, &request));
	assert_int_equal(request.ifr_flags & (IFF_UP | IFF_LOOPBACK), IFF_UP);
	OK(close(fd));
}

/* As Open MPI and libfabric do. The machine's own addresses are not host 2's. */
static void binding_each_address_finds_the_ports(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	unsigned ports = 0, bound = 0;
	struct ifaddrs *list;

	OK(getifaddrs(&list));
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		const int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;

		if (entry->ifa_flags & IFF_LOOPBACK || (family != AF_INET && family != AF_INET6))
			continue;
		if (!rdma_bind_addr(cm->id = new_id(cm), entry->ifa_addr)) {
			assert_string_equal(cm->id->verbs->device->name, e->context->device->name);
			ports |= 1 << cm->id->port_num;
			bound++;
			if (family == AF_INET)
				check_interface(entry);
		}
		drop_id(cm);
	}
	freeifaddrs(list);
	assert_int_equal(ports, 1 << 1 | 1 << 2);
	/* A RoCE port also has a link-local address. */
	assert_int_equal(bound, has(e, TRAIT_IB_TRANSPORT) && !has(e, TRAIT_LIDS) ? 6 : 4);
}

static void configuration_lists_the_ports(struct end *e)
{
	struct ifconf configuration = { 0 };
	const int fd = socket(AF_INET, SOCK_DGRAM, 0);
	const struct ifreq *end;

	OK(ioctl(fd, SIOCGIFCONF, &configuration));
	configuration.ifc_buf = (char *)end_memory(e, configuration.ifc_len);
	OK(ioctl(fd, SIOCGIFCONF, &configuration));
	end = configuration.ifc_req + configuration.ifc_len / sizeof(*end);
	check_address(&end[-2].ifr_addr, "127.77.0.1");
	check_address(&end[-1].ifr_addr, "127.78.0.1");
	OK(close(fd));
}

/* libibverbs does not free all the addresses that it copies from a route. We use no libnl. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
	return "leak:nl_addr_alloc";
}

static void check_resolved(struct end *e, int index, const union ibv_gid *gid,
			   const uint8_t *expected)
{
	struct ibv_ah_attr attr = { .grh = { .dgid = *gid, .sgid_index = index },
				    .is_global = 1,
				    .port_num = END_PORT };
	uint8_t mac[ETHERNET_LL_SIZE];
	uint16_t vlan;

	OK(ibv_resolve_eth_l2_from_gid(e->context, &attr, mac, &vlan));
	assert_memory_equal(mac, expected, sizeof(mac));
}

/*
 * As the stock providers do for an address handle, through netlink's links, routes and neighbours.
 * With so many ports the neighbours take several datagrams, and the peer's come last.
 */
static void each_gid_resolves_to_its_mac(struct end *e)
{
	const uint8_t own_mac[] = { 0x02, 0x77, 0, 0, 1 + e->index, END_PORT };
	const uint8_t peer_mac[] = { 0x02, 0x77, 0, 0, 1 + e->peer, END_PORT };

	for (int index = 0; index < 6; index++) {
		union ibv_gid own, peer;

		OK(ibv_query_gid(e->context, END_PORT, index, &own));
		end_swap(e, e->peer, &own, &peer, sizeof(peer));
		check_resolved(e, index, &own, own_mac);
		check_resolved(e, index, &peer, peer_mac);
	}
}

static void ports_clash(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	if (!e->active)
		OK(bind_to(cm->listener = new_id(cm), "127.77.0.1", SERVICE_PORT));
	end_sync(e);
	if (!e->active)
		return;
	cm->id = new_id(cm);
	FAILS(bind_to(cm->id, "127.77.0.1", SERVICE_PORT), EADDRINUSE);
	FAILS(bind_to(cm->id, "0.0.0.0", SERVICE_PORT), EADDRNOTAVAIL);
	expect_finding("connection", "has bound 127.77.0.1:7471");
	set_flag(cm->id, RDMA_OPTION_ID_AFONLY, 0);
	FAILS(bind_to(cm->id, "::", SERVICE_PORT), EADDRNOTAVAIL);
	set_flag(cm->id, RDMA_OPTION_ID_AFONLY, 1);
	OK(bind_to(cm->id, "::", SERVICE_PORT));
	drop_id(cm);
	OK(bind_to(cm->id = new_id(cm), "127.78.0.1", SERVICE_PORT));
}

static void hosts_have_their_own_ports(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	OK(bind_to(cm->id = new_id(cm), "0.0.0.0", SERVICE_PORT));
	assert_null(cm->id->verbs);
	drop_id(cm);
	OK(bind_to(cm->id = new_id(cm), "0.0.0.0", SERVICE_PORT));
	end_sync(e);
	FAILS(bind_to(cm->listener = new_id(cm), inet_ntoa(e->address[e->peer]), 0), EADDRNOTAVAIL);
	expect_finding("connection", "is no address of host");
}

static void reusable_ports_are_shared_until_one_listens(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	set_flag(cm->listener = new_id(cm), RDMA_OPTION_ID_REUSEADDR, 1);
	set_flag(cm->id = new_id(cm), RDMA_OPTION_ID_REUSEADDR, 1);
	OK(rdma_bind_addr(cm->listener, &cm->server.any));
	OK(rdma_bind_addr(cm->id, &cm->server.any));
	FAILS(rdma_listen(cm->listener, 0), EADDRINUSE);
	drop_id(cm);
	OK(rdma_listen(cm->listener, 0));
	set_flag(cm->id = new_id(cm), RDMA_OPTION_ID_REUSEADDR, 1);
	FAILS(rdma_bind_addr(cm->id, &cm->server.any), EADDRINUSE);
	expect_finding("connection", "has bound");
}

static void ports_are_chosen_or_privileged(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	OK(rdma_listen(cm->listener = new_id(cm), 0));
	assert_in_range(ntohs(rdma_get_src_port(cm->listener)), 32768, 60999);
	cm->id = new_id(cm);
	if (!geteuid()) {
		OK(bind_to(cm->id, "0.0.0.0", 80));
		return;
	}
	FAILS(bind_to(cm->id, "0.0.0.0", 80), EACCES);
	expect_finding("connection", "without privilege");
}

static void no_host_has_the_address(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	union address absent = address_of("127.77.0.9", 1), foreign = address_of("198.51.100.1", 1);

	OK(rdma_resolve_addr(cm->id = new_id(cm), NULL, &absent.any, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
	expect_finding("connection", "no host of this fabric has the address of 127.77.0.9");
	FAILS(rdma_resolve_addr(cm->id, NULL, &foreign.any, RESOLVE_MS), ENETUNREACH);
	cm_end_resolve(cm, cm->id);
	drop_id(cm);
	/* From a given source, any IPv4 address is looked for on that link. */
	OK(rdma_resolve_addr(cm->id = new_id(cm), &cm->server.any, &foreign.any, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
}

static void mapped_addresses_are_not_ipv4(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);
	union address mapped = address_of("::ffff:127.77.0.1", SERVICE_PORT);

	FAILS(rdma_bind_addr(cm->id = new_id(cm), &mapped.any), EADDRNOTAVAIL);
	expect_finding("connection", "IPv4-mapped");
	FAILS(rdma_resolve_addr(cm->id, NULL, &mapped.any, RESOLVE_MS), ENETUNREACH);
}

static const struct {
	const char *listen, *connect, *source;
} routes[] = {
	{ "127.78.0.2", "127.78.0.2", "127.78.0.1" },
	{ "0.0.0.0", "127.78.0.2", "127.78.0.1" },
	{ "::", "127.77.0.2", "127.77.0.1" },
	{ "::", "fd77::2", "fd77::1" },
	{ "fd77:0:0:1::2", "fd77:0:0:1::2", "fd77:0:0:1::1" },
	{ "127.0.0.1", "127.0.0.1", "127.0.0.1" },
	{ "0.0.0.0", "0.0.0.0", "127.0.0.1" },
	{ "::1", "::1", "::1" },
	{ "0.0.0.0", "127.79.0.2", "127.77.0.1" },
};

/* The argument is an index into routes. */
static void route_connects(struct end *e)
{
	const long n = e->scenario->arg;
	struct cm_end *cm = cm_end_open(e);

	cm->server = address_of(e->active ? routes[n].connect : routes[n].listen, SERVICE_PORT);
	if (!e->active) {
		set_flag(cm->listener = new_id(cm), RDMA_OPTION_ID_AFONLY, 0);
		OK(rdma_bind_addr(cm->listener, &cm->server.any));
		OK(rdma_listen(cm->listener, 0));
	}
	connect_and_talk(cm);
	check_address(e->active ? rdma_get_local_addr(cm->id) : rdma_get_peer_addr(cm->id),
		      routes[n].source);
}

static void listener_has_another_address(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	if (e->active)
		cm->server = address_of("127.78.0.2", SERVICE_PORT);
	cm_end_prepare(cm);
	if (!e->active)
		return;
	cm_end_request(cm);
	expect_event(cm, RDMA_CM_EVENT_REJECTED, cm->iwarp ? -ECONNRESET : 28);
	expect_finding("connection", "listens only on 127.77.0.2:7471");
}

static void link_types_do_not_mix(struct end *e)
{
	struct cm_end *cm = cm_end_open(e);

	end_sync(e);
	if (!e->active)
		return;
	OK(rdma_resolve_addr(cm->id = new_id(cm), NULL, &cm->server.any, RESOLVE_MS));
	expect_event(cm, RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);
	expect_finding("connection", "this host has no iWARP");
}

static void one_listener_serves_all_adapters(struct end *e)
{
	struct cm_end *first = cm_end_open(e), *second = cm_end_open(e);

	if (!e->active)
		first->server = address_of("0.0.0.0", SERVICE_PORT);
	connect_and_talk(first);
	assert_string_equal(first->id->verbs->device->name, "mlx4_0");
	if (e->active) {
		second->server = address_of("127.79.0.2", SERVICE_PORT);
	} else {
		OK(rdma_migrate_id(first->listener, second->channel));
		second->listener = first->listener;
		first->listener = NULL;
	}
	connect_and_talk(second);
	assert_string_equal(second->id->verbs->device->name, "cxgb3_0");
}

static void gids_are_addresses(struct end *e)
{
	enum {
		REQUEST_DATA = 92
	};
	struct cm_end *cm = cm_end_open(e);
	struct sockaddr_ib server = { .sib_family = AF_IB,
				      .sib_pkey = 0xffff,
				      .sib_sid = htobe64(RDMA_IB_IP_PS_TCP | SERVICE_PORT),
				      .sib_sid_mask = UINT64_MAX };
	union ibv_gid peer;

	end_swap(e, e->peer, &e->gid, &peer, sizeof(peer));
	memcpy(&server.sib_addr, e->active ? &peer : &e->gid, sizeof(peer));
	memcpy(&cm->server, &server, sizeof(server));
	offer_data(cm, REQUEST_DATA);
	cm_end_prepare(cm);
	cm_end_request(cm);
	if (!e->active)
		check_data(cm, REQUEST_DATA, REQUEST_DATA);
	cm_end_establish(cm);
	cm_end_talk(cm);
}

#define HOSTS .apart = LAYOUT_HOSTS
#define ONE_HOST .options = "--host 1"
#define IB .needs = TRAIT_IB_TRANSPORT

static const struct scenario scenarios[] = {
	SOLO(binding_each_address_finds_the_ports, .options = "--host 2"),
	SOLO(configuration_lists_the_ports),
	PAIR(each_gid_resolves_to_its_mac, HOSTS, .options = "--hca mlx4-roce,mlx4-roce,mlx4-roce"),
	PAIR(ports_clash, HOSTS, ONE_HOST),
	PAIR(hosts_have_their_own_ports, HOSTS),
	SOLO(reusable_ports_are_shared_until_one_listens),
	SOLO(ports_are_chosen_or_privileged),
	SOLO(no_host_has_the_address),
	SOLO(mapped_addresses_are_not_ipv4),
	PAIR(route_connects, HOSTS, .arg = 0),
	PAIR(route_connects, HOSTS, .arg = 1),
	PAIR(route_connects, HOSTS, .arg = 2),
	PAIR(route_connects, HOSTS, IB, .arg = 3),
	PAIR(route_connects, HOSTS, IB, .arg = 4),
	PAIR(route_connects, HOSTS, IB, .arg = 5, .options = "--host 3"),
	PAIR(route_connects, HOSTS, IB, .arg = 6, ONE_HOST),
	PAIR(route_connects, HOSTS, IB, .arg = 7, ONE_HOST),
	PAIR(route_connects, HOSTS, .arg = 8, .end_options = { "--hca mthca", "--hca cxgb3,mlx4" }),
	PAIR(listener_has_another_address, HOSTS),
	PAIR(link_types_do_not_mix, HOSTS, .end_options = { "--hca mlx4", "--hca cxgb3" }),
	PAIR(one_listener_serves_all_adapters, HOSTS, .options = "--hca mlx4,cxgb3"),
	PAIR(gids_are_addresses, IB),
};

HARNESS_MAIN(scenarios)
