// SPDX-License-Identifier: MIT
// Fuzzes RDMA netlink's requests, in a process that has objects of every kind to be listed. Each
// starts out plausible and is then edited, and several may share a datagram.
#include <arpa/inet.h>
#include <errno.h>
#include <linux/netlink.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_netlink.h>
#include <unistd.h>

#include "fuzz/rig.h"

enum {
	MAX_DATAGRAMS = 8,
	MAX_MESSAGES = 4,
	MAX_ATTRIBUTES = 5,
	COMMANDS = 30,
	PAGE = 4096,
};

static struct side sides[4];

struct datagram {
	size_t length;
	uint8_t bytes[MAX_MESSAGES * (NLMSG_HDRLEN + MAX_ATTRIBUTES * 16)];
};

static void add_attribute(struct datagram *datagram, uint16_t type, const void *value,
			  size_t length)
{
	const struct nlattr head = { sizeof(head) + length, type };

	memcpy(mempcpy(datagram->bytes + datagram->length, &head, sizeof(head)), value, length);
	datagram->length += NLA_ALIGN(head.nla_len);
}

static void take_attribute(struct input *in, struct datagram *datagram)
{
	static const uint16_t numbers[] = {
		RDMA_NLDEV_ATTR_RES_PDN,	 RDMA_NLDEV_ATTR_RES_CQN,  RDMA_NLDEV_ATTR_RES_MRN,
		RDMA_NLDEV_ATTR_RES_CM_IDN,	 RDMA_NLDEV_ATTR_RES_CTXN, RDMA_NLDEV_ATTR_RES_SRQN,
		RDMA_NLDEV_ATTR_STAT_COUNTER_ID, RDMA_NLDEV_ATTR_MAX
	};
	static const char *const devices[] = { "uverbs", "rdma_cm", "umad" };
	const char *device;
	uint32_t value;

	switch (take_below(in, 5)) {
	case 0:
		value = 1 + take_below(in, 3);
		add_attribute(datagram, RDMA_NLDEV_ATTR_PORT_INDEX, &value, sizeof(value));
		break;
	case 1:
		value = sides[take_below(in, COUNT_OF(sides))].qp->qp_num;
		add_attribute(datagram, RDMA_NLDEV_ATTR_RES_LQPN, &value, sizeof(value));
		break;
	case 2:
		value = take_bool(in) ? RDMA_NLDEV_ATTR_RES_QP : RDMA_NLDEV_ATTR_RES_MR;
		add_attribute(datagram, RDMA_NLDEV_ATTR_STAT_RES, &value, sizeof(value));
		break;
	case 3:
		device = devices[take_below(in, COUNT_OF(devices))];
		add_attribute(datagram, RDMA_NLDEV_ATTR_CHARDEV_TYPE, device,
			      strlen(device) + take_bool(in));
		break;
	default:
		value = take_number(in);
		add_attribute(datagram, numbers[take_below(in, COUNT_OF(numbers))], &value,
			      sizeof(value));
	}
}

static void take_message(struct input *in, struct datagram *datagram)
{
	struct nlmsghdr header = { .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK };
	const size_t start = datagram->length;
	const uint32_t device = take_below(in, 6);

	header.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, take_below(in, COMMANDS));
	header.nlmsg_flags |= take_bool(in) ? NLM_F_DUMP : 0;
	datagram->length += sizeof(header);
	if (device < 5)
		add_attribute(datagram, RDMA_NLDEV_ATTR_DEV_INDEX, &device, sizeof(device));
	for (uint32_t i = take_below(in, MAX_ATTRIBUTES); i; i--)
		take_attribute(in, datagram);
	header.nlmsg_len = datagram->length - start;
	memcpy(datagram->bytes + start, &header, sizeof(header));
}

static bool is_nest(uint16_t type)
{
	static const uint16_t tables[] = { RDMA_NLDEV_ATTR_RES_SUMMARY,	   RDMA_NLDEV_ATTR_RES_QP,
					   RDMA_NLDEV_ATTR_RES_CM_ID,	   RDMA_NLDEV_ATTR_RES_CQ,
					   RDMA_NLDEV_ATTR_RES_MR,	   RDMA_NLDEV_ATTR_RES_PD,
					   RDMA_NLDEV_ATTR_RES_CTX,	   RDMA_NLDEV_ATTR_RES_SRQ,
					   RDMA_NLDEV_ATTR_STAT_HWCOUNTERS };

	/* The type of a table's entries follows its own. */
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		if (type == tables[i] || type == tables[i] + 1)
			return true;
	return false;
}

static void check_attributes(const uint8_t *bytes, size_t length) // NOLINT(misc-no-recursion)
{
	struct nlattr head;

	for (size_t at = 0; at < length; at += NLA_ALIGN(head.nla_len)) {
		CHECK(length - at >= sizeof(head));
		memcpy(&head, bytes + at, sizeof(head));
		CHECK(head.nla_len >= sizeof(head) && head.nla_len <= length - at);
		if (is_nest(head.nla_type))
			check_attributes(bytes + at + sizeof(head), head.nla_len - sizeof(head));
	}
}

/* Returns how many requests have been ended, by an acknowledgement or as dumps. */
static uint32_t read_answers(int fd)
{
	uint8_t bytes[PAGE];
	struct nlmsghdr header;
	uint32_t endings = 0;
	bool in_dump = false;
	ssize_t length;

	while ((length = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT | MSG_TRUNC)) >= 0) {
		CHECK(length >= NLMSG_HDRLEN && length <= PAGE);
		memcpy(&header, bytes, sizeof(header));
		CHECK(header.nlmsg_len == length);
		CHECK(!in_dump || (header.nlmsg_flags & NLM_F_MULTI));
		in_dump = (header.nlmsg_flags & NLM_F_MULTI) && header.nlmsg_type != NLMSG_DONE;
		if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR)
			endings++;
		else
			check_attributes(bytes + NLMSG_HDRLEN, length - NLMSG_HDRLEN);
	}
	CHECK(errno == EAGAIN && !in_dump);
	return endings;
}

void fuzz_setup(char *const *argv)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
						  IBV_QPT_RC };
	static struct rdma_cm_id *listeners[2];

	rig_launch(argv, ALL_BUT(TAVOR), NO_NETWORK);
	for (size_t i = 0; i < COUNT_OF(sides); i++)
		side_create(&sides[i], rig_adapter(i < 3 ? MLX4 : CXGB3), 0, types[i],
			    &(struct input){ 0 });
	side_connect(&sides[0], &sides[0]);
	for (size_t i = 0; i < COUNT_OF(listeners); i++) {
		struct sockaddr_in address = { .sin_family = AF_INET,
					       .sin_addr = { i ? inet_addr("127.77.0.1")
							       : INADDR_ANY } };

		CHECK(!rdma_create_id(NULL, &listeners[i], NULL, RDMA_PS_TCP));
		CHECK(!rdma_bind_addr(listeners[i], (struct sockaddr *)&address));
		CHECK(!rdma_listen(listeners[i], 1));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
	struct input in = { data, size };

	CHECK(fd >= 0);
	if (take_bool(&in))
		CHECK(!setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ PAGE }, sizeof(int)));
	for (int i = 0; i < MAX_DATAGRAMS && in.size; i++) {
		const uint32_t messages = 1 + take_below(&in, MAX_MESSAGES);
		const bool is_edited = take_bool(&in);
		struct datagram datagram = { 0 };

		for (uint32_t k = 0; k < messages; k++)
			take_message(&in, &datagram);
		if (is_edited)
			take_edits(&in, datagram.bytes, datagram.length);
		if (is_edited && take_rarely(&in))
			datagram.length = 1 + take_below(&in, datagram.length);
		CHECK((take_bool(&in) ? write(fd, datagram.bytes, datagram.length)
				      : send(fd, datagram.bytes, datagram.length, 0)) ==
		      (ssize_t)datagram.length);
		CHECK(read_answers(fd) == messages || is_edited);
	}
	close(fd);
	rig_check_descriptors();
	return 0;
}
