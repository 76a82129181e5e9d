// SPDX-License-Identifier: MIT
// Translates a flow's specifications from the library's layouts to the kernel's.
#include "providers/common/flow.h"

#include "providers/common/context.h"
#include "providers/common/report.h"

enum {
	MAX_SPECS = 3 /* one for each layer */
};

/* In both layouts a specification ends in a value and a mask, whose fields start alike. */
struct spec_layout {
	uint32_t type, kernel_type;
	uint16_t size, value, filter;
	uint16_t kernel_size;
};

#define LAYOUT(type, kernel_type, name, kernel_name)                                \
	{                                                                           \
		type, kernel_type, sizeof(struct name), offsetof(struct name, val), \
			sizeof(((struct name *)0)->val), sizeof(struct kernel_name) \
	}

static const struct spec_layout layouts[] = {
	LAYOUT(IBV_FLOW_SPEC_ETH, IBV_FLOW_SPEC_ETH, ibv_flow_spec_eth, ib_uverbs_flow_spec_eth),
	LAYOUT(IBV_FLOW_SPEC_IPV4, IBV_FLOW_SPEC_IPV4, ibv_flow_spec_ipv4,
	       ib_uverbs_flow_spec_ipv4),
	LAYOUT(IBV_FLOW_SPEC_IPV4_EXT, IBV_FLOW_SPEC_IPV4, ibv_flow_spec_ipv4_ext,
	       ib_uverbs_flow_spec_ipv4),
	LAYOUT(IBV_FLOW_SPEC_TCP, IBV_FLOW_SPEC_TCP, ibv_flow_spec_tcp_udp,
	       ib_uverbs_flow_spec_tcp_udp),
	LAYOUT(IBV_FLOW_SPEC_UDP, IBV_FLOW_SPEC_UDP, ibv_flow_spec_tcp_udp,
	       ib_uverbs_flow_spec_tcp_udp),
};

/* Appends one specification to zeroed room, and moves both pointers past it. */
static int translate(const struct ibv_context *context, const uint8_t **from, uint8_t **to)
{
	const struct spec_layout *layout = layouts;
	struct ib_uverbs_flow_spec_hdr header = { 0 };
	const uint8_t *value;
	uint16_t size;

	memcpy(&header.type, *from, sizeof(header.type));
	memcpy(&size, *from + offsetof(struct ibv_flow_spec, hdr.size), sizeof(size));
	while (layout->type != header.type) {
		if (++layout == layouts + ARRAY_SIZE(layouts))
			return refuse_feature(context, "flow specifications of type", header.type);
	}
	if (size != layout->size)
		return refuse(context, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			      "a flow specification of type 0x%x has size %u; set that to %u",
			      header.type, size, layout->size);
	header.type = layout->kernel_type;
	header.size = layout->kernel_size;
	value = *from + layout->value;
	memcpy(*to, &header, sizeof(header));
	memcpy(*to + sizeof(header), value, layout->filter);
	memcpy(*to + (sizeof(header) + header.size) / 2, value + layout->filter, layout->filter);
	*from += size;
	*to += header.size;
	return 0;
}

struct ibv_flow *provider_create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attr)
{
	struct ib_uverbs_create_flow command = { .qp_handle = qp->handle,
						 .flow_attr = { .type = attr->type,
								.priority = attr->priority,
								.num_of_specs = attr->num_of_specs,
								.port = attr->port,
								.flags = attr->flags } };
	uint8_t request[sizeof(command) + MAX_SPECS * sizeof(struct ib_uverbs_flow_spec_eth)] = {
		0
	};
	const uint8_t *from = (const uint8_t *)(attr + 1);
	uint8_t *to = request + sizeof(command);
	struct ib_uverbs_create_flow_resp response;
	struct ibv_flow *flow;
	int err = check_limit(qp->context, "a flow's num_of_specs", attr->num_of_specs, MAX_SPECS);

	for (unsigned int i = 0; !err && i < attr->num_of_specs; i++)
		err = translate(qp->context, &from, &to);
	if (err)
		return fail_with(err);
	command.flow_attr.size = to - request - sizeof(command);
	memcpy(request, &command, sizeof(command));

	flow = malloc(sizeof(*flow));
	if (!flow)
		return NULL;
	err = command_run(qp->context, EXTENDED(IB_USER_VERBS_EX_CMD_CREATE_FLOW),
			  (struct payload){ request, to - request, &response, sizeof(response) },
			  NO_PAYLOAD);
	if (err) {
		free(flow);
		return fail_with(err);
	}
	*flow = (struct ibv_flow){ .context = qp->context, .handle = response.flow_handle };
	return flow;
}

int provider_destroy_flow(struct ibv_flow *flow)
{
	struct ib_uverbs_destroy_flow request = { .flow_handle = flow->handle };
	int err = command_run(flow->context, EXTENDED(IB_USER_VERBS_EX_CMD_DESTROY_FLOW),
			      PAYLOAD_IN(request), NO_PAYLOAD);

	if (!err)
		free(flow);
	return -err;
}
