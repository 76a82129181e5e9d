// SPDX-License-Identifier: MIT
// The syndromes and address vectors of mlx4 and mthca.
#include "providers/common/mlx_formats.h"

enum ibv_wc_status mlx_decode_syndrome(uint8_t syndrome)
{
	static const uint8_t statuses[] = {
		[MLX_SYNDROME_LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
		[MLX_SYNDROME_LOCAL_QP_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
		[MLX_SYNDROME_LOCAL_PROTECTION] = IBV_WC_LOC_PROT_ERR,
		[MLX_SYNDROME_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
		[MLX_SYNDROME_WINDOW_BIND] = IBV_WC_MW_BIND_ERR,
		[MLX_SYNDROME_BAD_RESPONSE] = IBV_WC_BAD_RESP_ERR,
		[MLX_SYNDROME_LOCAL_ACCESS] = IBV_WC_LOC_ACCESS_ERR,
		[MLX_SYNDROME_REMOTE_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
		[MLX_SYNDROME_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
		[MLX_SYNDROME_REMOTE_OPERATION] = IBV_WC_REM_OP_ERR,
		[MLX_SYNDROME_RETRIES_EXHAUSTED] = IBV_WC_RETRY_EXC_ERR,
		[MLX_SYNDROME_RNR_RETRIES_EXHAUSTED] = IBV_WC_RNR_RETRY_EXC_ERR,
		[MLX_SYNDROME_REMOTE_ABORT] = IBV_WC_REM_ABORT_ERR,
	};

	if (syndrome < ARRAY_SIZE(statuses) && statuses[syndrome])
		return statuses[syndrome];
	return IBV_WC_GENERAL_ERR;
}

/* No command carries an address handle to the kernel, so its checks are made here. */
static int check_path(struct ibv_context *ibv, const struct ibv_ah_attr *attr)
{
	const struct provider_context *context = to_context(ibv);
	const struct ibv_port_attr *port;

	if (attr->port_num < 1 || attr->port_num > context->limits.phys_port_cnt)
		return refuse(ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			      "an address handle names port %u; set port_num from 1 to %u",
			      attr->port_num, context->limits.phys_port_cnt);
	port = &context->ports[attr->port_num - 1];
	if (!attr->is_global && port->link_layer == IBV_LINK_LAYER_ETHERNET)
		return refuse(ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			      "an address handle has no GRH, but port %u is Ethernet and has no "
			      "LIDs; set is_global, grh.dgid and grh.sgid_index",
			      attr->port_num);
	if (attr->is_global && attr->grh.sgid_index >= port->gid_tbl_len)
		return refuse(ibv, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			      "an address handle has sgid_index %u; port %u has %d GIDs, so choose "
			      "one of those",
			      attr->grh.sgid_index, attr->port_num, port->gid_tbl_len);
	return 0;
}

int mlx_write_address_vector(struct mlx_address_vector *av, struct ibv_pd *pd,
			     const struct ibv_ah_attr *attr)
{
	const struct ibv_global_route *grh = &attr->grh;
	int err = check_path(pd->context, attr);

	if (err)
		return err;
	*av = (struct mlx_address_vector){
		.port_pd =
			htobe32((uint32_t)attr->port_num << MLX_AV_PORT_SHIFT | to_pd(pd)->number),
		.grh_path_bits = attr->src_path_bits & MLX_AV_PATH_BITS_MASK,
		.dlid = htobe16(attr->dlid),
		.sl_class_flow = htobe32((uint32_t)attr->sl << MLX_AV_SL_SHIFT),
	};
	if (attr->is_global) {
		av->grh_path_bits |= MLX_AV_GRH;
		av->gid_index = grh->sgid_index;
		av->hop_limit = grh->hop_limit;
		av->sl_class_flow |= htobe32((uint32_t)grh->traffic_class << MLX_AV_CLASS_SHIFT |
					     (grh->flow_label & MLX_AV_FLOW_MASK));
		memcpy(av->dgid, grh->dgid.raw, sizeof(av->dgid));
	}
	return 0;
}
