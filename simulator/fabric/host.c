// SPDX-License-Identifier: MIT
/* Hosts, their adapters and their ports. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "simulator/fabric/address.h"

struct fabric_process absent_process;

void robust_mutex_init(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

static void make_adapter(struct fabric_host *host, unsigned int index,
			 const struct adapter_spec *spec)
{
	struct fabric_adapter *adapter = &host->adapters[index];
	unsigned int namesakes = 0, earlier_ports = 0;

	for (unsigned int i = 0; i < index; i++) {
		namesakes += !strcmp(host->adapters[i].spec.name, spec->name);
		earlier_ports += host->adapters[i].spec.ports;
	}
	adapter->spec = *spec;
	snprintf(adapter->name, sizeof(adapter->name), "%.12s%c", spec->name, '0' + namesakes);
	adapter->host = host->number;
	adapter->index = index;
	for (unsigned int i = 0; i < spec->ports; i++) {
		struct fabric_port *port = &adapter->ports[i];

		port->host = host->number;
		port->adapter = index;
		port->number = i + 1;
		port->index = earlier_ports + i;
		port->link = spec->link;
		port->up = true;
	}
	address_assign(adapter);
}

static int make_host(unsigned int number, const struct adapter_spec *specs, unsigned int count,
		     const struct wire_spec *wire)
{
	const int wired = wire ? address_claim_wire(number, specs, count, wire) : 0;
	fabric_ref none = 0, ref;
	struct fabric_host *host;

	if (wired < 0)
		return wired;
	ref = fabric_allocate(offsetof(struct fabric_host, adapters) +
			      count * sizeof(host->adapters[0]));
	host = fabric_at(ref);
	if (!host)
		return -ENOMEM;
	host->number = number;
	host->adapter_count = count;
	for (unsigned int i = 0; i < count; i++)
		make_adapter(host, i, &specs[i]);
	if (wire) {
		host->wire = *wire;
		address_take_wire(&host->adapters[wired], wire);
	}
	/* Publishes all of the above, unless another process has made the host meanwhile. */
	atomic_compare_exchange_strong(&fabric->hosts[number], &none, ref);
	return 0;
}

int fabric_add_host(unsigned int number, const struct adapter_spec *specs, unsigned int count,
		    const struct wire_spec *wire, struct fabric_host **host)
{
	int error = 0;

	if (number < 1 || number > FABRIC_MAX_HOSTS || count < 1 || count > HOST_MAX_ADAPTERS)
		return diag_refuse(
			EINVAL, RULE_SETUP,
			"host %u with %u adapters is out of range; hosts are 1 to %d, with "
			"1 to %d adapters",
			number, count, FABRIC_MAX_HOSTS, HOST_MAX_ADAPTERS);
	if (!fabric->hosts[number])
		error = make_host(number, specs, count, wire);
	*host = fabric_host(number);
	return error ?: *host ? 0 : -ENOMEM;
}

const struct fabric_port *host_port(const struct fabric_host *host, unsigned int k)
{
	for (unsigned int i = 0; i < host->adapter_count; i++) {
		if (k < host->adapters[i].spec.ports)
			return &host->adapters[i].ports[k];
		k -= host->adapters[i].spec.ports;
	}
	return NULL;
}

struct fabric_port *fabric_port(unsigned int index)
{
	const struct fabric_host *host = fabric_host(index / HOST_MAX_PORTS);

	return host ? (struct fabric_port *)host_port(host, index % HOST_MAX_PORTS) : NULL;
}

int fabric_add_process_slot(unsigned int slot)
{
	if (!fabric_find_or_allocate(&fabric->processes[slot], sizeof(struct fabric_process)))
		return -ENOMEM;
	atomic_compare_exchange_strong(&fabric->process_count, &slot, slot + 1);
	return 0;
}
