// SPDX-License-Identifier: MIT
/* What is where in the tree, in the shape and the formats that Linux uses. */
#include <endian.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <string.h>

#include "simulator/fabric/address.h"
#include "simulator/kernel/cm/cm.h"
#include "simulator/kernel/identity/identity.h"
#include "simulator/kernel/kernel.h"
#include "simulator/kernel/netdev/interface.h"
#include "simulator/kernel/sysfs/counters.h"
#include "simulator/kernel/sysfs/pci.h"
#include "simulator/kernel/sysfs/rate.h"
#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/kernel/sysfs/walk.h"

#define PCI_BUS SYSFS_PCI_DOMAIN ":00"
#define PCI_ROOT "sys/devices/pci" PCI_BUS

enum {
	NAME_SIZE = 16,
	HEX_TEXT_SIZE = 3 * INTERFACE_ADDRESS_MAX
};

/* size bytes in hex, with a colon after each group of them. */
static void hex_attribute(struct walk *walk, const char *name, const void *value, size_t size,
			  size_t group)
{
	const uint8_t *bytes = value;
	char text[HEX_TEXT_SIZE] = "", *end = text;

	for (size_t i = 0; walk->wanted && i < size; i++)
		end += sprintf(end, "%s%02x", i && i % group == 0 ? ":" : "", bytes[i]);
	walk_attribute(walk, name, "%s", text);
}

static void describe_rate(struct walk *walk, const struct fabric_port *port)
{
	const struct port_rate rate = port_rate(port);

	if (rate.tenths)
		walk_attribute(walk, "rate", "%u%s Gb/sec (%uX %s)", rate.tenths / 10,
			       rate.tenths % 10 ? ".5" : "", rate.lanes, rate.name);
	else
		walk_unreadable(walk, "rate");
}

static void describe_state(struct walk *walk, const struct ibv_port_attr *attr)
{
	static const char *const logical[] = { "NOP", "DOWN", "INIT", "ARMED", "ACTIVE" };
	static const char *const physical[] = {
		"<unknown>", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp"
	};

	walk_attribute(walk, "state", "%u: %s", attr->state,
		       logical[attr->state < ARRAY_SIZE(logical) ? attr->state : 0]);
	walk_attribute(walk, "phys_state", "%u: %s", attr->phys_state,
		       physical[attr->phys_state < ARRAY_SIZE(physical) ? attr->phys_state : 0]);
}

static void describe_gid(struct walk *walk, const char *name, const struct fabric_port *port,
			 unsigned int index)
{
	union ibv_gid gid;

	if (!port_gid(port, index, &gid))
		memset(&gid, 0, sizeof(gid));
	hex_attribute(walk, name, &gid, sizeof(gid), 2);
}

static void describe_gid_type(struct walk *walk, const char *name, const struct fabric_port *port,
			      unsigned int index)
{
	union ibv_gid gid;

	if (!port_gid(port, index, &gid))
		walk_unreadable(walk, name);
	else if (port_gid_type(port, index) == IBV_GID_TYPE_ROCE_V2)
		walk_attribute(walk, name, "RoCE v2");
	else
		walk_attribute(walk, name, "IB/RoCE v1");
}

static void describe_gid_interface(struct walk *walk, const char *name,
				   const struct fabric_port *port, unsigned int index)
{
	union ibv_gid gid;

	if (port->link != LINK_INFINIBAND && port_gid(port, index, &gid))
		walk_attribute(walk, name, "%s", interface_of(port).name);
}

static void describe_pkey(struct walk *walk, const char *name, const struct fabric_port *port,
			  unsigned int index)
{
	(void)port;
	walk_attribute(walk, name, "0x%04x", index ? 0 : DEFAULT_PKEY);
}

static void describe_tables(struct walk *walk, const char *path, const struct fabric_port *port,
			    const struct ibv_port_attr *attr)
{
	const struct {
		const char *directory;
		unsigned int length;
		void (*describe)(struct walk *walk, const char *name,
				 const struct fabric_port *port, unsigned int index);
	} tables[] = {
		{ "gids", attr->gid_tbl_len, describe_gid },
		{ "gid_attrs/types", attr->gid_tbl_len, describe_gid_type },
		{ "gid_attrs/ndevs", attr->gid_tbl_len, describe_gid_interface },
		{ "pkeys", attr->pkey_tbl_len, describe_pkey },
	};

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		if (!tables[i].length || !walk_enter(walk, "%s/%s", path, tables[i].directory))
			continue;
		for (unsigned int index = 0; index < tables[i].length && !walk->found; index++) {
			char name[NAME_SIZE];

			snprintf(name, sizeof(name), "%u", index);
			tables[i].describe(walk, name, port, index);
		}
	}
}

/* Remembers the directory just entered, for use after the walk has moved on. */
struct place {
	char path[WALK_PATH_MAX];
};

static struct place here(const struct walk *walk)
{
	struct place place;

	memcpy(place.path, walk->directory, sizeof(place.path));
	return place;
}

static void describe_port(struct walk *walk, const struct fabric_port *port)
{
	const struct place place = here(walk);
	struct ibv_port_attr attr;

	hca_query_port(port, &attr);
	describe_state(walk, &attr);
	describe_rate(walk, port);
	walk_attribute(walk, "lid", "0x%x", attr.lid);
	walk_attribute(walk, "lid_mask_count", "%u", attr.lmc);
	walk_attribute(walk, "sm_lid", "0x%x", attr.sm_lid);
	walk_attribute(walk, "sm_sl", "%u", attr.sm_sl);
	walk_attribute(walk, "cap_mask", "0x%08x", attr.port_cap_flags);
	walk_attribute(walk, "link_layer", "%s",
		       port->link == LINK_INFINIBAND ? "InfiniBand" : "Ethernet");
	describe_tables(walk, place.path, port, &attr);
	describe_port_counters(walk, place.path, port);
}

/* Makes the current directory a member of a class. The walk moves away from it. */
static void join_class(struct walk *walk, const char *class_path)
{
	const struct place place = here(walk);

	walk_link(walk, "subsystem", class_path);
	if (walk_enter(walk, "%s", class_path))
		walk_link(walk, strrchr(place.path, '/') + 1, place.path);
}

static void describe_node(struct walk *walk, const char *pci, const struct fabric_adapter *adapter)
{
	const struct hca_identity *identity = &hca_model(adapter->spec.model)->identity;
	const struct place place = here(walk);
	struct ibv_device_attr attr;

	hca_query_device(adapter, &attr);
	walk_attribute(walk, "node_type", "%s",
		       adapter->spec.link == LINK_IWARP ? "4: RNIC" : "1: CA");
	hex_attribute(walk, "node_guid", &attr.node_guid, sizeof(attr.node_guid), 2);
	hex_attribute(walk, "sys_image_guid", &attr.sys_image_guid, sizeof(attr.sys_image_guid), 2);
	walk_attribute(walk, "node_desc", "host%u %s", adapter->host, adapter->name);
	walk_attribute(walk, "fw_ver", "%s", identity->firmware);
	walk_attribute(walk, "hw_rev", "%x", attr.hw_ver);
	walk_attribute(walk, "hca_type", "%s", identity->hca_type);
	walk_attribute(walk, "board_id", "%s", identity->board_id);
	walk_attribute(walk, "loopback", "%d", adapter->spec.loopback);
	walk_attribute(walk, "uevent", "NAME=%s", adapter->name);
	walk_link(walk, "device", pci);
	join_class(walk, "sys/class/infiniband");
	describe_adapter_counters(walk, place.path, adapter);
	for (unsigned int i = 0; i < adapter->spec.ports; i++) {
		if (walk_enter(walk, "%s/ports/%u", place.path, i + 1))
			describe_port(walk, &adapter->ports[i]);
	}
}

/* The current directory describes the character device that has its name. */
static void describe_character_device(struct walk *walk, const char *class_path, unsigned int major,
				      unsigned int minor, unsigned int abi)
{
	const struct place place = here(walk);
	const char *name = strrchr(place.path, '/') + 1;
	char number[NAME_SIZE];

	walk_attribute(walk, "abi_version", "%u", abi);
	walk_attribute(walk, "dev", "%u:%u", major, minor);
	walk_attribute(walk, "uevent", "MAJOR=%u\nMINOR=%u\nDEVNAME=infiniband/%s\nDEVMODE=0666",
		       major, minor, name);
	join_class(walk, class_path);
	if (walk_enter(walk, "dev/infiniband"))
		walk_device(walk, name);
	/* A miscellaneous device's number may also be that of one of the machine's. */
	snprintf(number, sizeof(number), "%u:%u", major, minor);
	if (major == UVERBS_MAJOR && walk_enter(walk, "sys/dev/char"))
		walk_link(walk, number, place.path);
}

/* RDMA passes an interface by, so it counts nothing. */
static void describe_statistics(struct walk *walk)
{
	static const char *const names[] = {
		"collisions",	     "multicast",	    "rx_bytes",		 "rx_compressed",
		"rx_crc_errors",     "rx_dropped",	    "rx_errors",	 "rx_fifo_errors",
		"rx_frame_errors",   "rx_length_errors",    "rx_missed_errors",	 "rx_nohandler",
		"rx_over_errors",    "rx_packets",	    "tx_aborted_errors", "tx_bytes",
		"tx_carrier_errors", "tx_compressed",	    "tx_dropped",	 "tx_errors",
		"tx_fifo_errors",    "tx_heartbeat_errors", "tx_packets",	 "tx_window_errors",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		walk_attribute(walk, names[i], "0");
}

static void describe_interface(struct walk *walk, const char *pci, const struct fabric_port *port)
{
	const struct interface interface = interface_of(port);

	if (!walk_enter(walk, "%s/net/%s", pci, interface.name))
		return;
	hex_attribute(walk, "address", interface.address, interface.address_length, 1);
	hex_attribute(walk, "broadcast", interface.broadcast, interface.address_length, 1);
	walk_attribute(walk, "addr_len", "%u", interface.address_length);
	walk_attribute(walk, "ifindex", "%u", interface.index);
	walk_attribute(walk, "mtu", "%u", interface.mtu);
	walk_attribute(walk, "type", "%u", interface.type);
	walk_attribute(walk, "flags", "0x%x", interface.flags & ~IFF_RUNNING);
	walk_attribute(walk, "operstate", "%s", port->up ? "up" : "down");
	walk_attribute(walk, "carrier", "%d", port->up);
	walk_attribute(walk, "dev_port", "%u", port->number - 1U);
	walk_attribute(walk, "dev_id", "0x%x", port->number - 1U);
	walk_attribute(walk, "iflink", "%u", interface.index);
	walk_attribute(walk, "tx_queue_len", "%d", INTERFACE_QUEUE_LENGTH);
	walk_attribute(walk, "speed", "%u", port_rate(port).tenths * 100);
	walk_attribute(walk, "duplex", "full");
	walk_attribute(walk, "uevent", "INTERFACE=%s\nIFINDEX=%u", interface.name, interface.index);
	if (port->link == LINK_INFINIBAND) {
		walk_attribute(walk, "mode", "datagram");
		walk_attribute(walk, "pkey", "0x%04x", DEFAULT_PKEY);
	}
	walk_link(walk, "device", pci);
	join_class(walk, "sys/class/net");
	if (walk_enter(walk, "%s/net/%s/statistics", pci, interface.name))
		describe_statistics(walk);
}

static void describe_adapter(struct walk *walk, const struct fabric_adapter *adapter)
{
	const struct place pci = here(walk);

	describe_pci_function(walk, adapter);
	walk_link(walk, "subsystem", "sys/bus/pci");
	if (walk_enter(walk, "sys/bus/pci/devices"))
		walk_link(walk, strrchr(pci.path, '/') + 1, pci.path);
	if (walk_enter(walk, "%s/infiniband/%s", pci.path, adapter->name))
		describe_node(walk, pci.path, adapter);
	if (walk_enter(walk, "%s/infiniband_verbs/uverbs%u", pci.path, adapter->index)) {
		walk_attribute(walk, "ibdev", "%s", adapter->name);
		walk_link(walk, "device", pci.path);
		describe_character_device(walk, "sys/class/infiniband_verbs", UVERBS_MAJOR,
					  UVERBS_FIRST_MINOR + adapter->index,
					  hca_model(adapter->spec.model)->identity.driver_abi);
	}
	for (unsigned int i = 0; i < adapter->spec.ports; i++)
		describe_interface(walk, pci.path, &adapter->ports[i]);
}

void walk_tree(struct walk *walk)
{
	describe_identity(walk);
	if (walk_enter(walk, "sys/class/infiniband_verbs"))
		walk_attribute(walk, "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
	if (walk_enter(walk, "sys/devices/virtual/misc/rdma_cm"))
		describe_character_device(walk, "sys/class/misc", RDMA_CM_MAJOR, RDMA_CM_MINOR,
					  CM_ABI_VERSION);
	if (walk_enter(walk, PCI_ROOT))
		walk_bytes(walk, "uevent", "", 0);
	if (walk_enter(walk, PCI_ROOT "/pci_bus/" PCI_BUS)) {
		describe_pci_bus(walk);
		walk_link(walk, "device", PCI_ROOT);
		join_class(walk, "sys/class/pci_bus");
	}
	for (unsigned int step = 0; step < walk->host->adapter_count; step++) {
		const unsigned int i =
			walk->backwards ? walk->host->adapter_count - 1 - step : step;

		if (walk_enter(walk, PCI_ROOT "/" PCI_BUS ":%02x.0", i + 1))
			describe_adapter(walk, &walk->host->adapters[i]);
	}
}
