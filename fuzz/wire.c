// SPDX-License-Identifier: MIT
// The isolated network, and the memory that a peer on it must not reach.
#include "fuzz/wire.h"

#include <sys/param.h>
#include <sys/socket.h>

enum {
	NETWORK = 0xc0000200, /* as in isolate.sh */
	IPV4_GID_INDEX = 3,
	LEAK_LENGTH = 24, /* more than an input's edits would ever spell */
};

static uint8_t secret[REGION_SIZE];
static struct ibv_mr *secret_mr;

struct sockaddr_in address_of(enum machine machine, uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(NETWORK | machine) };
}

union ibv_gid gid_of(enum machine machine)
{
	return (union ibv_gid){ .global.interface_id = htobe64(UINT64_C(0xffff) << 32 |
							       (uint32_t)NETWORK | machine) };
}

int hostile_socket(int type, uint16_t port)
{
	const struct sockaddr_in address = address_of(HOSTILE, port);
	const int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	CHECK(fd >= 0 && !bind(fd, (const struct sockaddr *)&address, sizeof(address)));
	return fd;
}

struct adapter *wire_setup(char *const *argv, enum model model)
{
	struct adapter *adapter;

	rig_launch(argv, 1 << model, ISOLATED_WIRE);
	adapter = rig_adapter(model);
	memset(secret, FORBIDDEN, sizeof(secret));
	CHECK((secret_mr =
		       ibv_reg_mr(adapter->pd, secret, sizeof(secret), IBV_ACCESS_LOCAL_WRITE)));
	if (model == CXGB3)
		return adapter;
	adapter->path.grh.sgid_index = IPV4_GID_INDEX;
	adapter->path.grh.dgid = gid_of(HOSTILE);
	adapter->retries = 2;
	CHECK(!ibv_destroy_ah(adapter->ah));
	CHECK((adapter->ah = ibv_create_ah(adapter->pd, &adapter->path)));
	return adapter;
}

struct remote_buffer take_remote_buffer(struct input *in, const struct side *side)
{
	const struct ibv_mr *mr = side->mr;
	uint64_t offset = take_byte(in) * sizeof(uint64_t);
	uint32_t key = mr->rkey;

	if (take_rarely(in)) {
		key = take_bool(in) ? secret_mr->rkey : key;
		mr = take_bool(in) ? secret_mr : mr;
		offset = take_bool(in) ? offset : REGION_SIZE - (uint64_t)take_number(in);
	}
	return (struct remote_buffer){ key, (uintptr_t)mr->addr + offset };
}

void wire_check_output(const uint8_t *bytes, size_t size)
{
	for (size_t at = 0, run = 0; at < size; at++) {
		run = bytes[at] == FORBIDDEN ? run + 1 : 0;
		CHECK(run < LEAK_LENGTH);
	}
}

void wire_check_aftermath(const struct adapter *adapter)
{
	CHECK(secret[0] == FORBIDDEN && !memcmp(secret, secret + 1, sizeof(secret) - 1));
	rig_check_guards(adapter);
	rig_check_descriptors();
}

void wire_use_qp(struct ledger *ledger, struct input *in)
{
	const uint32_t action = take_below(in, 5);

	if (action < 2)
		ledger_post_receive(ledger, in);
	else if (action < 4)
		ledger_post_send(ledger, in);
	else
		ledger_poll(ledger, take_bool(in), in);
}
