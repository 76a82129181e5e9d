// SPDX-License-Identifier: MIT
/* What the program may ask about an id. Replies start out zeroed. */
#pragma once

#include "simulator/kernel/cm/id.h"

void query_addresses(const struct cm_id *id, struct rdma_ucm_query_addr_resp *reply);
void query_gids(const struct cm_id *id, struct rdma_ucm_query_addr_resp *reply);
void query_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *reply);
struct ib_path_rec_data query_path(const struct cm_id *id);

/* What librdmacm is to give ibv_modify_qp() for the state. */
int query_qp_attr(const struct cm_id *id, enum ibv_qp_state state, struct ib_uverbs_qp_attr *attr);
