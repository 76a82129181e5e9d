// SPDX-License-Identifier: MIT
/* Answers `rdma resource`: the objects that the host's processes have on an adapter. */
#include <errno.h>
#include <stdlib.h>

#include "simulator/fabric/process.h"
#include "simulator/kernel/cm/cm.h"
#include "simulator/kernel/netlink/nldev.h"
#include "simulator/kernel/netlink/resources.h"
#include "simulator/memory/space.h"
#include "simulator/transport/objects/inspect.h"
#include "simulator/transport/objects/state.h"

/* Linux numbers an adapter's objects across processes. Here each process has a million numbers. */
enum {
	NUMBERS_PER_PROCESS = 1000000,
	SRQ_BASIC = 0,
	SRQ_XRC = 1,
};
static_assert((int)SPACE_REGIONS <= (int)NUMBERS_PER_PROCESS &&
		      (uint64_t)FABRIC_MAX_PROCESSES * NUMBERS_PER_PROCESS <= UINT32_MAX,
	      "the numbers are distinct");

/* A search for one kind, which counts what it finds, or answers with one or all of them. */
struct search {
	const struct nldev_request *request;
	const struct fabric_adapter *adapter;
	const struct kind *kind;
	struct reply *reply; /* NULL to count */
	uint32_t wanted;     /* unless it is a dump */
	uint64_t count;
	size_t table, entry; /* the open nests of a dump */

	const struct fabric_process *process; /* the one at hand */
	uint32_t first_number;
};

struct kind {
	const char *name;
	enum rdma_nldev_command command;
	enum rdma_nldev_attr table, entry, number;
	/* Of these two, one covers the whole host and the other the process at hand. */
	int (*search_host)(struct search *search);
	int (*search_process)(struct search *search);
	enum resource_kind listed_as;
};

/* Returns whether the caller is to describe the object, and then call end_entry(). */
static bool begin_entry(struct search *search, uint32_t number, uint8_t port, pid_t pid)
{
	const struct nldev_request *request = search->request;
	struct reply *reply = search->reply;

	if (!reply) {
		search->count++;
		return false;
	}
	if (!nldev_is_dump(request) && (number != search->wanted || search->count))
		return false;
	if (!search->count++ || reply_is_full(reply)) {
		nldev_begin(request, search->adapter, reply);
		if (nldev_is_dump(request))
			search->table = reply_begin_nest(reply, search->kind->table);
	}
	if (nldev_is_dump(request))
		search->entry = reply_begin_nest(reply, search->kind->entry);
	if (port)
		reply_u32(reply, RDMA_NLDEV_ATTR_PORT_INDEX, port);
	reply_u32(reply, search->kind->number, number);
	reply_u32(reply, RDMA_NLDEV_ATTR_RES_PID, pid);
	return true;
}

static void end_entry(struct search *search)
{
	if (!nldev_is_dump(search->request))
		return;
	reply_end_nest(search->reply, search->entry);
	reply_end_nest(search->reply, search->table);
}

static bool is_on_wanted_port(const struct search *search, uint8_t port)
{
	return !search->reply || !search->request->port || search->request->port->number == port;
}

static void describe_qp(const struct search *search, const struct qp_summary *qp)
{
	const bool is_connected = qp->type == IBV_QPT_RC || qp->type == IBV_QPT_UC;
	const unsigned int type = qp->type;
	const bool is_dc = type == QPT_DC_INITIATOR || type == QPT_DC_TARGET;
	struct reply *reply = search->reply;

	if (is_connected) {
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_RQPN, qp->peer_qpn);
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_RQ_PSN, qp->expected_psn);
	}
	reply_u32(reply, RDMA_NLDEV_ATTR_RES_SQ_PSN, qp->first_psn);
	if (is_connected || qp->type == IBV_QPT_XRC_SEND || qp->type == IBV_QPT_XRC_RECV)
		reply_u8(reply, RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, qp->migration);
	reply_u8(reply, RDMA_NLDEV_ATTR_RES_TYPE, is_dc ? IBV_QPT_DRIVER : type);
	reply_u8(reply, RDMA_NLDEV_ATTR_RES_STATE, qp->state);
	if (qp->pd)
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_PDN, search->first_number + qp->pd);
}

static int search_qps(struct search *search)
{
	struct qp_summary *qps;
	const int count = inspect_qps(search->process->id, &qps);

	if (count < 0)
		return count;
	for (const struct qp_summary *qp = qps; qp < qps + count; qp++) {
		if (qp->adapter != search->adapter || !is_on_wanted_port(search, qp->port) ||
		    !begin_entry(search, qp->number, qp->port, search->process->pid))
			continue;
		describe_qp(search, qp);
		end_entry(search);
	}
	free(qps);
	return 0;
}

static void describe_listed(const struct search *search, const struct resource *resource)
{
	const uint32_t pd = search->first_number + resource->pd;
	const uint32_t context = search->first_number + resource->context;
	struct reply *reply = search->reply;

	switch (search->kind->listed_as) {
	case RESOURCE_CQ:
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_CQE, resource->size);
		reply_u8(reply, RDMA_NLDEV_ATTR_DEV_DIM, false);
		__attribute__((fallthrough));
	case RESOURCE_PD:
		reply_u64(reply, RDMA_NLDEV_ATTR_RES_USECNT, resource->users);
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_CTXN, context);
		break;
	case RESOURCE_MR:
		/* Linux shows the keys only to an administrator. The fabric is this user's own. */
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_RKEY, resource->key);
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_LKEY, resource->key);
		reply_u64(reply, RDMA_NLDEV_ATTR_RES_MRLEN, resource->size);
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_PDN, pd);
		break;
	case RESOURCE_SRQ:
		reply_u8(reply, RDMA_NLDEV_ATTR_RES_TYPE, resource->is_xrc ? SRQ_XRC : SRQ_BASIC);
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_PDN, pd);
		break;
	default:
		break;
	}
}

static int search_listed(struct search *search)
{
	struct resource *resources;
	const int count = resources_inspect(search->process->id, search->adapter,
					    search->kind->listed_as, &resources);

	if (count < 0)
		return count;
	for (int i = 0; i < count; i++) {
		if (!begin_entry(search, search->first_number + resources[i].number, 0,
				 search->process->pid))
			continue;
		describe_listed(search, &resources[i]);
		end_entry(search);
	}
	free(resources);
	return 0;
}

static void describe_cm_id(struct reply *reply, const struct cm_summary *id)
{
	if (id->qpn) {
		reply_u32(reply, RDMA_NLDEV_ATTR_RES_LQPN, id->qpn);
		reply_u8(reply, RDMA_NLDEV_ATTR_RES_TYPE, id->qp_type);
	}
	reply_u32(reply, RDMA_NLDEV_ATTR_RES_PS, id->port_space_number);
	reply_u8(reply, RDMA_NLDEV_ATTR_RES_STATE, id->linux_state);
	reply_attribute(reply, RDMA_NLDEV_ATTR_RES_SRC_ADDR, &id->source, sizeof(id->source));
	if (id->destination.ss_family)
		reply_attribute(reply, RDMA_NLDEV_ATTR_RES_DST_ADDR, &id->destination,
				sizeof(id->destination));
}

/* A listener on all addresses is on every adapter. Any other id without a port is on none. */
static int search_cm_ids(struct search *search)
{
	struct cm_summary *ids;
	const int count = cm_inspect_all(&ids);

	if (count < 0)
		return count;
	for (int i = 0; i < count; i++) {
		const struct cm_summary *id = &ids[i];
		const uint8_t port = id->port ? id->port->number : 0;

		if (id->host != search->adapter->host ||
		    (id->port ? port_adapter(id->port) != search->adapter : !id->listener) ||
		    !is_on_wanted_port(search, port) ||
		    !begin_entry(search, id->number, port, id->pid))
			continue;
		describe_cm_id(search->reply, id);
		end_entry(search);
	}
	free(ids);
	return 0;
}

/* In the order of Linux's summary. */
static const struct kind kinds[] = {
	{ "pd", RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD, RDMA_NLDEV_ATTR_RES_PD_ENTRY,
	  RDMA_NLDEV_ATTR_RES_PDN, .search_process = search_listed, .listed_as = RESOURCE_PD },
	{ "cq", RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ, RDMA_NLDEV_ATTR_RES_CQ_ENTRY,
	  RDMA_NLDEV_ATTR_RES_CQN, .search_process = search_listed, .listed_as = RESOURCE_CQ },
	{ "qp", RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, RDMA_NLDEV_ATTR_RES_QP_ENTRY,
	  RDMA_NLDEV_ATTR_RES_LQPN, .search_process = search_qps },
	{ "cm_id", RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID,
	  RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, RDMA_NLDEV_ATTR_RES_CM_IDN,
	  .search_host = search_cm_ids },
	{ "mr", RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR, RDMA_NLDEV_ATTR_RES_MR_ENTRY,
	  RDMA_NLDEV_ATTR_RES_MRN, .search_process = search_listed, .listed_as = RESOURCE_MR },
	{ "ctx", RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX, RDMA_NLDEV_ATTR_RES_CTX_ENTRY,
	  RDMA_NLDEV_ATTR_RES_CTXN, .search_process = search_listed,
	  .listed_as = RESOURCE_CONTEXT },
	{ "srq", RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ, RDMA_NLDEV_ATTR_RES_SRQ_ENTRY,
	  RDMA_NLDEV_ATTR_RES_SRQN, .search_process = search_listed, .listed_as = RESOURCE_SRQ },
};

/* A process that cannot be read fails the request, since a shorter list would mislead. */
static int run_search(struct search *search)
{
	if (search->kind->search_host)
		return search->kind->search_host(search);
	for (uint32_t slot = 0; slot < fabric->process_count; slot++) {
		int error;

		search->process = fabric_process_at(slot);
		search->first_number = slot * NUMBERS_PER_PROCESS;
		if (!process_is_running(search->process) ||
		    search->process->host != search->adapter->host)
			continue;
		error = search->kind->search_process(search);
		if (error == -EAGAIN)
			diag_explain(RULE_STOPPED_PEER,
				     "the resources of process %d cannot be listed, as it does not "
				     "answer; continue it if it is stopped",
				     search->process->pid);
		if (error && error != -ESRCH)
			return error;
	}
	return 0;
}

int nldev_summarise(const struct nldev_request *request, const struct fabric_adapter *adapter,
		    struct reply *reply)
{
	uint64_t counts[ARRAY_SIZE(kinds)];
	size_t table;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct search search = { .request = request,
					 .adapter = adapter,
					 .kind = &kinds[i] };
		const int error = run_search(&search);

		if (error)
			return error;
		counts[i] = search.count;
	}
	nldev_begin(request, adapter, reply);
	table = reply_begin_nest(reply, RDMA_NLDEV_ATTR_RES_SUMMARY);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		const size_t entry = reply_begin_nest(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);

		reply_string(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kinds[i].name);
		reply_u64(reply, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, counts[i]);
		reply_end_nest(reply, entry);
	}
	reply_end_nest(reply, table);
	return 0;
}

int nldev_list_resources(const struct nldev_request *request, struct reply *reply)
{
	unsigned int command = RDMA_NL_GET_OP(request->header.nlmsg_type);
	struct search search = {
		.request = request, .adapter = request->adapter, .kind = kinds, .reply = reply
	};

	/* Regions have no counters, so their statistics are only their list. */
	if (command == RDMA_NLDEV_CMD_STAT_GET)
		command = RDMA_NLDEV_CMD_RES_MR_GET;
	while (search.kind->command != command)
		search.kind++;
	if (!request->adapter)
		return nldev_refuse_lack(request, "a device's index");
	if (nldev_is_dump(request))
		return run_search(&search);
	if (!nldev_get_u32(request, search.kind->number, &search.wanted))
		return nldev_refuse_lack(request, "the number of a resource, or NLM_F_DUMP");
	return run_search(&search) ?: search.count ? 0 : -ENOENT;
}
