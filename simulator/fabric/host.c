// SPDX-License-Identifier: MIT
/* Hosts, their adapters and their ports. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "simulator/fabric/address.h"

void robust_mutex_init(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

void fabric_lock_mutex(void)
{
	/* What the dead holder had not published is overwritten by the next to need it. */
	if (pthread_mutex_lock(&fabric->mutex) == EOWNERDEAD)
		pthread_mutex_consistent(&fabric->mutex);
}

void fabric_unlock_mutex(void)
{
	pthread_mutex_unlock(&fabric->mutex);
}

static void make_adapter(struct fabric_host *host, unsigned int index,
			 const struct adapter_spec *spec)
{
	struct fabric_adapter *adapter = &host->adapters[index];
	unsigned int namesakes = 0;

	for (unsigned int i = 0; i < index; i++)
		namesakes += !strcmp(host->adapters[i].spec.name, spec->name);
	adapter->spec = *spec;
	snprintf(adapter->name, sizeof(adapter->name), "%.12s%c", spec->name, '0' + namesakes);
	adapter->host = host->number;
	adapter->index = index;
	for (unsigned int i = 0; i < ADAPTER_PORTS; i++) {
		struct fabric_port *port = &adapter->ports[i];

		port->host = host->number;
		port->adapter = index;
		port->number = i + 1;
		port->link = spec->link;
		port->on_wire = false;
		port->up = true;
	}
	address_assign(adapter);
}

static int make_host(unsigned int number, const struct adapter_spec *specs, unsigned int count,
		     const struct wire_spec *wire)
{
	struct fabric_host *host = &fabric->hosts[number];
	int error = fabric_reserve(host, offsetof(struct fabric_host, adapters) +
						 count * sizeof(host->adapters[0]));

	if (error)
		return error;
	host->number = number;
	host->adapter_count = count;
	for (unsigned int i = 0; i < count; i++)
		make_adapter(host, i, &specs[i]);
	host->wire = (struct wire_spec){ 0 };
	error = wire ? address_take_wire(host, wire) : 0;
	if (error)
		return error;
	/* Publishes all of the above to readers, who take no lock. */
	atomic_store_explicit(&fabric->has_host[number], true, memory_order_release);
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
	fabric_lock_mutex();
	if (!fabric_host(number))
		error = make_host(number, specs, count, wire);
	fabric_unlock_mutex();
	*host = fabric_host(number);
	return error;
}

struct fabric_port *fabric_port(unsigned int index)
{
	struct fabric_host *host = fabric_host(index / HOST_MAX_PORTS);
	const unsigned int adapter = index % HOST_MAX_PORTS / ADAPTER_PORTS;

	if (!host || adapter >= host->adapter_count)
		return NULL;
	return &host->adapters[adapter].ports[index % ADAPTER_PORTS];
}

int fabric_add_process_slot(unsigned int slot)
{
	const int error = fabric_reserve(&fabric->processes[slot], sizeof(fabric->processes[0]));

	if (!error)
		atomic_compare_exchange_strong(&fabric->process_count, &slot, slot + 1);
	return error;
}
