// SPDX-License-Identifier: MIT
/* DC in the ConnectX-5's commands: which end a new QP is, and the answer with a DCT's number. */
#include <errno.h>

#include "simulator/hca/mlx5/mlx5.h"

int mlx5_driver_qp_type(struct qp_parameters *parameters, const struct driver_data *data)
{
	struct mlx5_ib_create_qp command;
	const int error = driver_data_read_growing(data, &command, sizeof(command),
						   offsetof(struct mlx5_ib_create_qp, ece_options));

	if (error)
		return error;
	switch (command.flags & MLX5_DC_FLAGS) {
	case MLX5_QP_FLAG_TYPE_DCI:
		parameters->type = QPT_DC_INITIATOR;
		return 0;
	case MLX5_QP_FLAG_TYPE_DCT:
		parameters->type = QPT_DC_TARGET;
		parameters->dc_key = command.access_key;
		return parameters->srq
			       ? 0
			       : diag_refuse(EINVAL, RULE_BAD_COMMAND,
					     "a DCT has no receive queue of its own; give it "
					     "an SRQ");
	default:
		return diag_refuse(
			EINVAL, RULE_BAD_COMMAND,
			"a QP of IBV_QPT_DRIVER must be either a DCI or a DCT; make it with "
			"mlx5dv_create_qp() and a dc_type");
	}
}

static bool is_dct_in_rtr(const struct qp *qp, enum ibv_qp_state state)
{
	return qp->state->type == QPT_DC_TARGET && state == IBV_QPS_RTR;
}

static const struct mlx5_ib_modify_qp_resp short_response = {
	.response_length = offsetof(struct mlx5_ib_modify_qp_resp, ece_options)
};

/* This tries the response, so that no DCT comes to be whose number would be lost. */
int mlx5_check_modify_qp(const struct qp *qp, enum ibv_qp_state to, const struct driver_data *data)
{
	return is_dct_in_rtr(qp, to)
		       ? driver_data_write(data, &short_response, short_response.response_length)
		       : 0;
}

void mlx5_qp_modified(const struct qp *qp, const struct driver_data *data)
{
	struct mlx5_ib_modify_qp_resp response = short_response;

	response.dctn = qp->state->number;
	if (is_dct_in_rtr(qp, qp->state->state))
		driver_data_write(data, &response, response.response_length);
}
