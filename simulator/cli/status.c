// SPDX-License-Identifier: MIT
/* `softhca status`: gathers the state of a fabric as JSON, from which the text is made too. */
#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/cli/cli.h"
#include "simulator/cli/status.h"
#include "simulator/fabric/process.h"
#include "simulator/hca/hca.h"
#include "simulator/kernel/cm/cm.h"
#include "simulator/kernel/netdev/interface.h"
#include "simulator/transport/objects/inspect.h"

static json_t *describe_port(const struct fabric_port *port)
{
	static const char *const links[] = {
		[LINK_INFINIBAND] = "InfiniBand", [LINK_ROCE] = "RoCE", [LINK_IWARP] = "iWARP"
	};
	const struct fabric_adapter *adapter = port_adapter(port);
	const struct hca_model *model = hca_model(adapter->spec.model);
	const struct traffic traffic = port_traffic(port);
	char ipv4[INET_ADDRSTRLEN], ipv6[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET, &port->ipv4, ipv4, sizeof(ipv4));
	inet_ntop(AF_INET6, &port->ipv6, ipv6, sizeof(ipv6));
	return json_pack("{si ss si ss? ss sb ss si so ss ss ss sI sI sI sI sI}",  //
			 "host", port->host,					   //
			 "device", adapter->name,				   //
			 "port", port->number,					   //
			 "model", model ? model->name : NULL,			   //
			 "link", links[port->link],				   //
			 "loopback", adapter->spec.loopback,			   //
			 "state", port->up ? "ACTIVE" : "DOWN",			   //
			 "lid", port->lid,					   //
			 "guid", json_sprintf("%016" PRIx64, be64toh(port->guid)), //
			 "interface", interface_of(port).name,			   //
			 "ipv4", ipv4,						   //
			 "ipv6", ipv6,						   //
			 "sent_bytes", (json_int_t)traffic.xmit_bytes,		   //
			 "sent_packets", (json_int_t)traffic.xmit_packets,	   //
			 "received_bytes", (json_int_t)traffic.rcv_bytes,	   //
			 "received_packets", (json_int_t)traffic.rcv_packets,	   //
			 "retransmissions", (json_int_t)port->counters[PORT_RETRANSMISSIONS]);
}

static void add_hosts(json_t *hosts, json_t *ports)
{
	for (unsigned int number = 1; number <= FABRIC_MAX_HOSTS; number++) {
		const struct fabric_host *host = fabric_host(number);
		char models[MODEL_LIST_MAX];

		if (!host)
			continue;
		format_host_models(host, models);
		json_array_append_new(hosts, json_pack("{si ss}", "host", number, "hca", models));
		for (unsigned int k = 0; host_port(host, k); k++)
			json_array_append_new(ports, describe_port(host_port(host, k)));
	}
}

static json_t *integer_or_null(json_int_t value)
{
	return value ? json_integer(value) : json_null();
}

static void add_peer(json_t *object, const struct fabric_port *port, uint32_t qpn)
{
	json_object_update_new(object,
			       json_pack("{so ss? so so}",					//
					 "peer_host", integer_or_null(port ? port->host : 0),	//
					 "peer_device", port ? port_adapter(port)->name : NULL, //
					 "peer_port", integer_or_null(port ? port->number : 0), //
					 "peer_qpn", integer_or_null(qpn)));
}

static json_t *describe_qp(const struct qp_summary *qp, pid_t pid)
{
	json_t *object = json_pack("{si si ss so si ss ss sI sI sI sI sI sI}",		 //
				   "pid", pid,						 //
				   "host", qp->adapter->host,				 //
				   "device", qp->adapter->name,				 //
				   "port", integer_or_null(qp->port),			 //
				   "qpn", qp->number,					 //
				   "type", qp_type_name(qp->type),			 //
				   "state", qp_state_name(qp->state),			 //
				   "send_depth", (json_int_t)qp->send_depth,		 //
				   "sends_waiting", (json_int_t)qp->sends_waiting,	 //
				   "sends_done", (json_int_t)qp->sends_done,		 //
				   "receive_depth", (json_int_t)qp->receive_depth,	 //
				   "receives_waiting", (json_int_t)qp->receives_waiting, //
				   "receives_done", (json_int_t)qp->receives_done);

	add_peer(object, qp->peer_port, qp->peer_qpn);
	return object;
}

static void add_qps(json_t *qps, const struct fabric_process *process)
{
	const process_id id = process->id;
	struct qp_summary *summaries;
	const int count = inspect_qps(id, &summaries);

	if (count < 0) {
		if (process_is_alive(id))
			complain("cannot list the QPs of process %d: %s", process->pid,
				 count == -EAGAIN
					 ? "it does not answer; continue it if it is stopped"
					 : strerror(-count));
		return;
	}
	for (int i = 0; i < count; i++)
		json_array_append_new(qps, describe_qp(&summaries[i], process->pid));
	free(summaries);
}

static void add_cqs(json_t *cqs, const struct fabric_process *process)
{
	struct cq_summary *summaries;
	const int count = inspect_cqs(process->id, &summaries);

	/* add_qps() has said why. */
	if (count < 0)
		return;
	for (int i = 0; i < count; i++)
		json_array_append_new(cqs, json_pack("{si si si si sb}",		//
						     "pid", process->pid,		//
						     "cq", summaries[i].number,		//
						     "capacity", summaries[i].capacity, //
						     "pending", summaries[i].pending,	//
						     "armed", summaries[i].armed));
	free(summaries);
}

static void add_processes(json_t *processes, json_t *qps, json_t *cqs)
{
	for (uint32_t slot = 0; slot < fabric->process_count; slot++) {
		const struct fabric_process *process = fabric_process_at(slot);
		char name[sizeof(process->name) + 1] = "";

		if (!process_is_running(process))
			continue;
		/* A process may call itself anything, and JSON wants UTF-8. */
		for (size_t i = 0; i < sizeof(process->name) && process->name[i]; i++)
			name[i] = isprint((unsigned char)process->name[i]) ? process->name[i] : '?';
		json_array_append_new(processes, json_pack("{si si ss}", "pid", process->pid,
							   "host", process->host, "name", name));
		add_qps(qps, process);
		add_cqs(cqs, process);
	}
}

static json_t *describe_endpoint(const struct cm_summary *end)
{
	json_t *object = json_pack("{si si ss? ss ss ss}",				       //
				   "pid", end->pid,					       //
				   "host", end->host,					       //
				   "device", end->port ? port_adapter(end->port)->name : NULL, //
				   "port_space", end->port_space,			       //
				   "address", end->local,				       //
				   "state", end->state);

	if (!end->listener) {
		json_object_set_new(object, "qpn", integer_or_null(end->qpn));
		json_object_set_new(object, "peer_address", json_string(end->peer));
		add_peer(object, end->peer_port, end->peer_qpn);
	}
	return object;
}

static void add_endpoints(json_t *listeners, json_t *connections)
{
	struct cm_summary *summaries;
	const int count = cm_inspect(&summaries);

	if (count < 0) {
		complain("cannot list the connections: %s", strerror(-count));
		return;
	}
	for (int i = 0; i < count; i++)
		json_array_append_new(summaries[i].listener ? listeners : connections,
				      describe_endpoint(&summaries[i]));
	free(summaries);
}

static void add_faults(json_t *faults)
{
	static const char *const states[] = {
		[FAULT_WAITING] = "waiting", [FAULT_ACTIVE] = "active", [FAULT_ENDED] = "ended"
	};

	FOR_EACH_FAULT(fault) {
		const enum fault_state state = fault_state(fault);
		const bool is_cure =
			fault->spec.kind == FAULT_LINK_UP || fault->spec.kind == FAULT_CLEAR;

		if (!states[state] || (is_cure && state == FAULT_ENDED))
			continue;
		/* A seed may be too large for a JSON number. */
		json_array_append_new(faults,
				      json_pack("{si ss ss sI so so}",			       //
						"host", fault->host,			       //
						"fault", fault->spec.text,		       //
						"state", states[state],			       //
						"fired", (json_int_t)fault->fired,	       //
						"seed", json_sprintf("%" PRIu64, fault->seed), //
						"owner", integer_or_null(fault->owner_pid)));
	}
}

json_t *status_gather(const char *fabric_name)
{
	const int error = fabric_join(fabric_name, false);
	json_t *status;

	if (error && error != -ENOENT)
		return NULL;
	status = json_pack("{ss sb s[] s[] s[] s[] s[] s[] s[] s[]}", "fabric", fabric_name,
			   "running", !error, "hosts", "ports", "processes", "qps", "cqs",
			   "listeners", "connections", "faults");
	if (error)
		return status;
	faults_settle();
	add_hosts(json_object_get(status, "hosts"), json_object_get(status, "ports"));
	add_processes(json_object_get(status, "processes"), json_object_get(status, "qps"),
		      json_object_get(status, "cqs"));
	add_endpoints(json_object_get(status, "listeners"), json_object_get(status, "connections"));
	add_faults(json_object_get(status, "faults"));
	fabric_leave();
	return status;
}

void status_print(const json_t *status, const struct status_table *tables, size_t count)
{
	printf("Fabric %s%s\n", json_string_value(json_object_get(status, "fabric")),
	       json_is_true(json_object_get(status, "running")) ? "" : " is not running");
	for (size_t i = 0; i < count; i++) {
		const json_t *rows = json_object_get(status, tables[i].list);

		if (!json_array_size(rows))
			continue;
		printf("\n%s\n", tables[i].title);
		table_print(rows, tables[i].columns);
	}
}

int command_status(struct invocation *invocation)
{
	static const struct status_table tables[] = {
		{ "ports",
		  "Ports",
		  { "host", "device", "port", "model", "link", "loopback", "state", "lid", "ipv4",
		    "sent_bytes", "received_bytes" } },
		{ "processes", "Processes", { "pid", "host", "name" } },
		{ "qps",
		  "Queue pairs",
		  { "pid", "host", "device", "port", "qpn", "type", "state", "peer_host",
		    "peer_qpn", "sends_waiting", "receives_waiting" } },
		{ "listeners", "Listeners", { "pid", "host", "device", "port_space", "address" } },
		{ "connections",
		  "Connections",
		  { "pid", "host", "device", "address", "peer_address", "state", "qpn",
		    "peer_qpn" } },
		{ "faults", "Faults", { "host", "fault", "state", "fired", "seed", "owner" } },
	};
	json_t *status;

	if (invocation->watch)
		return status_watch(invocation->settings.fabric, invocation->json);
	status = status_gather(invocation->settings.fabric);
	if (!status)
		return EXIT_FAILURE;
	if (invocation->json) {
		json_dumpf(status, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		status_print(status, tables, ARRAY_SIZE(tables));
	}
	json_decref(status);
	return EXIT_SUCCESS;
}
