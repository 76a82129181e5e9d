// SPDX-License-Identifier: MIT
// Flow steering by Ethernet, IPv4, TCP and UDP headers.
#pragma once

#include <infiniband/verbs.h>

struct ibv_flow *provider_create_flow(struct ibv_qp *qp, struct ibv_flow_attr *attr);
int provider_destroy_flow(struct ibv_flow *flow);
