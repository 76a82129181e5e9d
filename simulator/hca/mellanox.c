// SPDX-License-Identifier: MIT
/* The rarer parts of what InfiniHost and ConnectX have in common. */
#include "simulator/hca/mellanox.h"

void mlx_decode_address(const struct mlx_address_vector *av, struct send_request *request)
{
	const uint32_t port_pd = be32toh(av->port_pd), routing = be32toh(av->sl_class_flow);
	struct ibv_ah_attr *path = &request->datagram.path;

	request->datagram.pd = port_pd & MLX_NUMBER_MASK;
	*path = (struct ibv_ah_attr){
		.grh = { .flow_label = routing & MLX_AV_FLOW_MASK,
			 .sgid_index = av->gid_index,
			 .hop_limit = av->hop_limit,
			 .traffic_class = routing >> MLX_AV_CLASS_SHIFT },
		.dlid = be16toh(av->dlid),
		.sl = routing >> MLX_AV_SL_SHIFT,
		.src_path_bits = av->grh_path_bits & MLX_AV_PATH_BITS_MASK,
		.is_global = (av->grh_path_bits & MLX_AV_GRH) != 0,
		.port_num = port_pd >> MLX_AV_PORT_SHIFT & 3,
	};
	memcpy(path->grh.dgid.raw, av->dgid, sizeof(av->dgid));
}

uint8_t mlx_syndrome(enum ibv_wc_status status)
{
	static const uint8_t syndromes[] = {
		[IBV_WC_LOC_LEN_ERR] = MLX_SYNDROME_LOCAL_LENGTH,
		[IBV_WC_LOC_QP_OP_ERR] = MLX_SYNDROME_LOCAL_QP_OPERATION,
		[IBV_WC_LOC_PROT_ERR] = MLX_SYNDROME_LOCAL_PROTECTION,
		[IBV_WC_WR_FLUSH_ERR] = MLX_SYNDROME_FLUSHED,
		[IBV_WC_MW_BIND_ERR] = MLX_SYNDROME_WINDOW_BIND,
		[IBV_WC_BAD_RESP_ERR] = MLX_SYNDROME_BAD_RESPONSE,
		[IBV_WC_LOC_ACCESS_ERR] = MLX_SYNDROME_LOCAL_ACCESS,
		[IBV_WC_REM_INV_REQ_ERR] = MLX_SYNDROME_REMOTE_INVALID_REQUEST,
		[IBV_WC_REM_ACCESS_ERR] = MLX_SYNDROME_REMOTE_ACCESS,
		[IBV_WC_REM_OP_ERR] = MLX_SYNDROME_REMOTE_OPERATION,
		[IBV_WC_RETRY_EXC_ERR] = MLX_SYNDROME_RETRIES_EXHAUSTED,
		[IBV_WC_RNR_RETRY_EXC_ERR] = MLX_SYNDROME_RNR_RETRIES_EXHAUSTED,
		[IBV_WC_REM_ABORT_ERR] = MLX_SYNDROME_REMOTE_ABORT,
	};

	return status < ARRAY_SIZE(syndromes) && syndromes[status] ? syndromes[status]
								   : MLX_SYNDROME_GENERAL;
}

void mlx_arm(struct hca_context *context, uint32_t command, uint32_t counter, uint32_t counter_mask)
{
	const uint32_t kind = command >> MLX_ARM_COMMAND_SHIFT & MLX_ARM_COMMAND_MASK;
	const uint32_t sequence = command >> MLX_ARM_SEQUENCE_SHIFT;
	struct cq *cq;

	if (kind != MLX_ARM_ANY && kind != MLX_ARM_SOLICITED) {
		diag_report(RULE_BAD_DOORBELL,
			    "a CQ doorbell of %s has command %u; 1 and 2 arm a CQ",
			    context->device.adapter->name, kind);
		return;
	}
	cq = cq_lock_by_number(&context->device, command & MLX_NUMBER_MASK);
	if (!cq)
		return;
	/* A request from before the program fetched the last event has been answered by that. */
	if (!((sequence - cq->state->events_raised - 1) & MLX_ARM_SEQUENCE_MASK))
		cq_arm(cq, kind == MLX_ARM_ANY ? ARMED_ANY : ARMED_SOLICITED,
		       (cq->state->producer - counter) & counter_mask);
	cq_unlock(cq);
}

void mlx_unknown_doorbell(const struct hca_context *context, uint32_t offset, uint32_t length)
{
	diag_report(RULE_BAD_DOORBELL,
		    "%s has no register of %u bytes at offset %#x; use the adapter's own provider",
		    context->device.adapter->name, length, offset);
}
