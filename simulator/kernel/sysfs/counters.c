// SPDX-License-Identifier: MIT
/* Which file shows which counter. */
#include "simulator/kernel/sysfs/counters.h"

#include <inttypes.h>

#include "simulator/hca/hca.h"

enum {
	DATA_UNIT = 4,	 /* bytes */
	LIFESPAN_MS = 10 /* for how long Linux may keep a value */
};

struct counter_file {
	const char *name; /* NULL ends a list */
	enum port_event_counter counter;
};

static const struct counter_file link_files[] = {
	{ "port_rcv_errors", PORT_RCV_ERRORS },
	{ "port_xmit_discards", PORT_XMIT_DISCARDS },
	{ "port_rcv_constraint_errors", PORT_BAD_PKEY },
	{ 0 },
};

/* softhca's own, on every model. */
static const struct counter_file transport_files[] = {
	{ "qkey_violations", PORT_QKEY_VIOLATIONS },
	{ "rnr_naks", PORT_RNR_NAKS },
	{ "retransmissions", PORT_RETRANSMISSIONS },
	{ "local_ack_timeout_err", PORT_ACK_TIMEOUTS },
	{ "packet_seq_err", PORT_SEQUENCE_NAKS },
	{ "duplicate_request", PORT_DUPLICATES },
	{ 0 },
};

static const struct counter_file mlx4_files[] = {
	{ "sq_num_lle", PORT_SQ_LOCAL_LENGTH },
	{ "sq_num_lqpoe", PORT_SQ_LOCAL_OPERATION },
	{ "sq_num_lpe", PORT_SQ_LOCAL_PROTECTION },
	{ "sq_num_wrfe", PORT_SQ_FLUSHED },
	{ "sq_num_mwbe", PORT_SQ_BIND },
	{ "sq_num_bre", PORT_SQ_BAD_RESPONSE },
	{ "sq_num_rire", PORT_SQ_INVALID_REQUEST },
	{ "sq_num_rae", PORT_SQ_REMOTE_ACCESS },
	{ "sq_num_roe", PORT_SQ_REMOTE_OPERATION },
	{ "sq_num_tree", PORT_SQ_RETRIES_EXCEEDED },
	{ "sq_num_rree", PORT_SQ_RNR_RETRIES_EXCEEDED },
	{ "sq_num_rnr", PORT_RNR_NAKS },
	{ "sq_num_oos", PORT_SEQUENCE_NAKS },
	{ "sq_num_to", PORT_ACK_TIMEOUTS },
	{ "rq_num_lle", PORT_RQ_LOCAL_LENGTH },
	{ "rq_num_lqpoe", PORT_RQ_LOCAL_OPERATION },
	{ "rq_num_lpe", PORT_RQ_LOCAL_PROTECTION },
	{ "rq_num_wrfe", PORT_RQ_FLUSHED },
	{ "rq_num_rire", PORT_RQ_INVALID_REQUEST },
	{ "rq_num_rae", PORT_RQ_REMOTE_ACCESS },
	{ "rq_num_rnr", PORT_RQ_RNR_NAKS },
	{ "rq_num_oos", PORT_RQ_OUT_OF_SEQUENCE },
	{ "rq_num_dup", PORT_DUPLICATES },
	{ 0 },
};

static const struct counter_file mlx4_adapter_files[] = {
	{ "num_cqovf", PORT_CQ_OVERRUNS },
	{ "rq_num_udsdprd", PORT_RQ_DATAGRAMS_DROPPED },
	{ 0 },
};

static bool is_mlx4(const struct fabric_adapter *adapter)
{
	return adapter->spec.model == HCA_MLX4 || adapter->spec.model == HCA_MLX4_ROCE;
}

static void describe_sums(struct walk *walk, const struct counter_file *files,
			  const struct fabric_port *ports, unsigned int port_count)
{
	for (; files->name; files++) {
		uint64_t sum = 0;

		for (unsigned int i = 0; i < port_count; i++)
			sum += ports[i].counters[files->counter];
		walk_attribute(walk, files->name, "%" PRIu64, sum);
	}
}

static void describe_link(struct walk *walk, const struct fabric_port *port)
{
	/* Events that a simulated link never has. Monitoring tools expect the files. */
	static const char *const impossible[] = {
		"symbol_error",
		"link_error_recovery",
		"port_rcv_remote_physical_errors",
		"port_rcv_switch_relay_errors",
		"port_xmit_constraint_errors",
		"local_link_integrity_errors",
		"excessive_buffer_overrun_errors",
		"VL15_dropped",
		"port_xmit_wait",
	};
	const struct traffic traffic = port_traffic(port);
	const struct link_state link = port->link_state;

	walk_attribute(walk, "port_xmit_data", "%" PRIu64, traffic.xmit_bytes / DATA_UNIT);
	walk_attribute(walk, "port_rcv_data", "%" PRIu64, traffic.rcv_bytes / DATA_UNIT);
	walk_attribute(walk, "port_xmit_packets", "%" PRIu64, traffic.xmit_packets);
	walk_attribute(walk, "port_rcv_packets", "%" PRIu64, traffic.rcv_packets);
	walk_attribute(walk, "link_downed", "%" PRIu32, link.downs);
	describe_sums(walk, link_files, port, 1);
	for (size_t i = 0; i < ARRAY_SIZE(impossible); i++)
		walk_attribute(walk, impossible[i], "0");
}

void describe_port_counters(struct walk *walk, const char *path, const struct fabric_port *port)
{
	if (walk_enter(walk, "%s/counters", path))
		describe_link(walk, port);
	if (!walk_enter(walk, "%s/hw_counters", path))
		return;
	describe_sums(walk, transport_files, port, 1);
	if (is_mlx4(port_adapter(port))) {
		describe_sums(walk, mlx4_files, port, 1);
		walk_attribute(walk, "lifespan", "%d", LIFESPAN_MS);
	}
}

void describe_adapter_counters(struct walk *walk, const char *path,
			       const struct fabric_adapter *adapter)
{
	if (!is_mlx4(adapter) || !walk_enter(walk, "%s/hw_counters", path))
		return;
	describe_sums(walk, mlx4_files, adapter->ports, adapter->spec.ports);
	describe_sums(walk, mlx4_adapter_files, adapter->ports, adapter->spec.ports);
	walk_attribute(walk, "lifespan", "%d", LIFESPAN_MS);
}
