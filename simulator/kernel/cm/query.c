// SPDX-License-Identifier: MIT
/* An id's addresses and path, and the attributes that connect its QP. */
#include "simulator/kernel/cm/query.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "simulator/kernel/cm/address/route.h"
#include "simulator/kernel/cm/protocol/connection.h"

#define NO_DEVICE_INDEX UINT32_MAX

static __be64 service_id(const struct cm_id *id, const union endpoint *address)
{
	return htobe64((uint64_t)id->port_space << 16 | endpoint_port(address));
}

static void describe_device(const struct cm_id *id, struct rdma_ucm_query_addr_resp *reply)
{
	reply->ibdev_index = NO_DEVICE_INDEX;
	if (!id->port)
		return;
	reply->node_guid = port_adapter(id->port)->guid;
	reply->ibdev_index = id->port->adapter;
	reply->port_num = id->port->number;
	reply->pkey = htons(DEFAULT_PKEY);
}

void query_addresses(const struct cm_id *id, struct rdma_ucm_query_addr_resp *reply)
{
	describe_device(id, reply);
	reply->src_size = endpoint_size(id->source.family);
	reply->dst_size = endpoint_size(id->destination.family);
	memcpy(&reply->src_addr, &id->source, reply->src_size);
	memcpy(&reply->dst_addr, &id->destination, reply->dst_size);
}

static struct ib_address as_ib_address(const struct cm_id *id, const union endpoint *address)
{
	struct ib_address result = { .family = AF_IB, .service_id = service_id(id, address) };

	if (address->family == AF_IB)
		return address->ib;
	if (id->port) {
		result.pkey = htons(DEFAULT_PKEY);
		result.gid = address == &id->source ? gid_for(id->port, address) : peer_gid(id);
	}
	return result;
}

void query_gids(const struct cm_id *id, struct rdma_ucm_query_addr_resp *reply)
{
	const struct ib_address source = as_ib_address(id, &id->source);
	const struct ib_address destination = as_ib_address(id, &id->destination);

	describe_device(id, reply);
	reply->src_size = sizeof(source);
	reply->dst_size = sizeof(destination);
	memcpy(&reply->src_addr, &source, sizeof(source));
	memcpy(&reply->dst_addr, &destination, sizeof(destination));
}

void query_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *reply)
{
	const struct ib_address source = as_ib_address(id, &id->source);
	const struct ib_address destination = as_ib_address(id, &id->destination);

	memcpy(&reply->src_addr, &id->source, sizeof(reply->src_addr));
	memcpy(&reply->dst_addr, &id->destination, sizeof(reply->dst_addr));
	reply->ibdev_index = NO_DEVICE_INDEX;
	if (!id->port)
		return;
	reply->node_guid = port_adapter(id->port)->guid;
	reply->ibdev_index = id->port->adapter;
	reply->port_num = id->port->number;
	reply->num_paths = id->has_path;
	if (id->has_path) {
		reply->ib_route[0] = id->path;
		return;
	}
	memcpy(reply->ib_route[0].sgid, &source.gid, sizeof(source.gid));
	memcpy(reply->ib_route[0].dgid, &destination.gid, sizeof(destination.gid));
	reply->ib_route[0].pkey = source.pkey;
}

struct ib_path_rec_data query_path(const struct cm_id *id)
{
	const bool passive = id->protocol && !id->active;

	return path_pack(&id->path, service_id(id, passive ? &id->source : &id->destination));
}

static void iwarp_attr(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_PORT;
	if (id->protocol && attr->qp_state == IBV_QPS_RTS)
		return;
	attr->qp_attr_mask |= IBV_QP_STATE | IBV_QP_ACCESS_FLAGS;
	if (id->protocol)
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
}

static void init_attr(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	if (id->qp_type == IBV_QPT_UD) {
		attr->qp_attr_mask |= IBV_QP_QKEY;
		attr->qkey = datagram_qkey(id);
		return;
	}
	attr->qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
	if (!id->protocol)
		return;
	attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (id->ours.responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
}

static void rtr_attr(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask =
		IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	attr->ah_attr = path_address_vector(id->port, &id->path);
	attr->path_mtu = id->path.mtu;
	attr->dest_qp_num = id->theirs.qpn;
	attr->rq_psn = id->ours.psn;
	if (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_XRC_RECV) {
		attr->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		attr->max_dest_rd_atomic = id->ours.responder_resources;
	}
}

static void rts_attr(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
	attr->sq_psn = id->theirs.psn;
	if (id->qp_type == IBV_QPT_UC)
		return;
	attr->qp_attr_mask |= IBV_QP_TIMEOUT;
	attr->timeout = id->ack_timeout < 0 ? path_ack_timeout(&id->path) : id->ack_timeout;
	if (id->qp_type == IBV_QPT_XRC_RECV)
		return;
	attr->qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	attr->retry_cnt = id->ours.retry_count;
	attr->rnr_retry = id->theirs.rnr_retry_count;
	attr->max_rd_atomic = id->ours.initiator_depth;
}

static int connected_attr(const struct cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	if (state_is_past_established(id->state)) {
		diag_warn(
			RULE_CONNECTION,
			"the connection with %s has been rejected, withdrawn or closed, so its QP "
			"cannot be set up; destroy the id",
			ENDPOINT_TEXT(&id->destination));
		return -EINVAL;
	}
	if (attr->qp_state == IBV_QPS_INIT)
		init_attr(id, attr);
	else if (id->state == CM_REQUEST_SENT)
		return id_refuse_state(id, "rdma_init_qp_attr",
				       "RTR and RTS must wait for the CONNECT_RESPONSE event");
	else if (attr->qp_state == IBV_QPS_RTR)
		rtr_attr(id, attr);
	else
		rts_attr(id, attr);
	return 0;
}

static bool qp_state_exists(enum ibv_qp_state state)
{
	return state == IBV_QPS_RESET || state == IBV_QPS_INIT || state == IBV_QPS_RTR ||
	       state == IBV_QPS_RTS || state == IBV_QPS_SQD || state == IBV_QPS_SQE ||
	       state == IBV_QPS_ERR;
}

int query_qp_attr(const struct cm_id *id, enum ibv_qp_state state, struct ib_uverbs_qp_attr *attr)
{
	if (!id->port)
		return id_refuse_state(
			id, "rdma_init_qp_attr",
			"it has no adapter until it is bound to one's address or resolved");
	if (id->state == CM_LISTENING && (id->qp_type != IBV_QPT_UD || id_is_iwarp(id)))
		return id_refuse_state(id, "rdma_init_qp_attr",
				       "it needs the new id of a CONNECT_REQUEST event");
	/* Until there is a connection, Linux gives INIT's attributes for any state that exists. */
	if (id->protocol && id->protocol != &sidr_protocol
		    ? state != IBV_QPS_INIT && state != IBV_QPS_RTR && state != IBV_QPS_RTS
		    : !qp_state_exists(state))
		return diag_refuse(EINVAL, RULE_CONNECTION,
				   "rdma_init_qp_attr for QP state %u; ask for INIT, RTR or RTS",
				   state);
	attr->qp_state = state;
	attr->port_num = id->port->number;
	if (id->protocol == &ib_protocol)
		return connected_attr(id, attr);
	if (id_is_iwarp(id))
		iwarp_attr(id, attr);
	else
		init_attr(id, attr);
	return 0;
}
