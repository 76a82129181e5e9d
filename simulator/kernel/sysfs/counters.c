// SPDX-License-Identifier: MIT
/* Which file shows which counter. */
#include "simulator/kernel/sysfs/counters.h"

#include <inttypes.h>

#include "simulator/hca/hca.h"

enum {
	DATA_UNIT = 4,	 /* bytes */
	LIFESPAN_MS = 10 /* for how long Linux may keep a value */
};

static const struct counter_file link_files[] = {
	{ "port_rcv_errors", COUNTER(PORT_RCV_ERRORS) },
	{ "port_xmit_discards", COUNTER(PORT_XMIT_DISCARDS) },
	{ "port_rcv_constraint_errors", COUNTER(PORT_BAD_PKEY) },
	{ 0 },
};

/* softhca's own, on every model. */
static const struct counter_file transport_files[] = {
	{ "qkey_violations", COUNTER(PORT_QKEY_VIOLATIONS) },
	{ "rnr_naks", COUNTER(PORT_RNR_NAKS) },
	{ "retransmissions", COUNTER(PORT_RETRANSMISSIONS) },
	{ "local_ack_timeout_err", COUNTER(PORT_ACK_TIMEOUTS) },
	{ "packet_seq_err", COUNTER(PORT_SEQUENCE_NAKS) },
	{ "duplicate_request", COUNTER(PORT_DUPLICATES) },
	{ 0 },
};

static uint64_t sum_of(const struct fabric_port *port, uint64_t counters)
{
	uint64_t sum = 0;

	for (; counters; counters &= counters - 1)
		sum += port->counters[__builtin_ctzll(counters)];
	return sum;
}

static void describe_sums(struct walk *walk, const struct counter_file *files,
			  const struct fabric_port *ports, unsigned int port_count)
{
	for (; files->name; files++) {
		uint64_t sum = 0;

		for (unsigned int i = 0; i < port_count; i++)
			sum += sum_of(&ports[i], files->counters);
		walk_attribute(walk, files->name, "%" PRIu64, sum);
	}
}

/* NULL if the model has none. */
static const struct counter_file *model_files(const struct fabric_port *port)
{
	return hca_model(port_adapter(port)->spec.model)->port_counters;
}

bool port_hw_counter(const struct fabric_port *port, unsigned int index, struct hw_counter *counter)
{
	const struct counter_file *const lists[] = { transport_files, model_files(port) };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (const struct counter_file *file = lists[i]; file && file->name; file++) {
			if (index--)
				continue;
			*counter = (struct hw_counter){ file->name, sum_of(port, file->counters) };
			return true;
		}
	}
	return false;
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
	struct hw_counter counter;

	if (walk_enter(walk, "%s/counters", path))
		describe_link(walk, port);
	if (!walk_enter(walk, "%s/hw_counters", path))
		return;
	for (unsigned int i = 0; port_hw_counter(port, i, &counter); i++)
		walk_attribute(walk, counter.name, "%" PRIu64, counter.value);
	if (model_files(port))
		walk_attribute(walk, "lifespan", "%d", LIFESPAN_MS);
}

void describe_adapter_counters(struct walk *walk, const char *path,
			       const struct fabric_adapter *adapter)
{
	const struct hca_model *model = hca_model(adapter->spec.model);

	if (!model->adapter_counters || !walk_enter(walk, "%s/hw_counters", path))
		return;
	describe_sums(walk, model->port_counters, adapter->ports, adapter->spec.ports);
	describe_sums(walk, model->adapter_counters, adapter->ports, adapter->spec.ports);
	walk_attribute(walk, "lifespan", "%d", LIFESPAN_MS);
}
