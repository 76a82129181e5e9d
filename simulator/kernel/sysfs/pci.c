// SPDX-License-Identifier: MIT
/* An adapter as a PCI Express function, and the CPUs that are near it. */
#include "simulator/kernel/sysfs/pci.h"

#include <fcntl.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulator/fabric/directory.h"
#include "simulator/hca/hca.h"
#include "simulator/kernel/sysfs/rate.h"
#include "simulator/kernel/sysfs/sysfs.h"
#include "simulator/runtime/system.h"

enum {
	CLASS_ETHERNET = 0x020000,
	CLASS_INFINIBAND = 0x020700,
	EXPRESS = PCI_STD_HEADER_SIZEOF, /* where the one capability lies */
	EXPRESS_VERSION = 2,
	RESOURCES = 7, /* the BARs and the ROM */
	MOST_CPUS = 8192,
	LIST_MAX = 1024,
};

struct express_link {
	unsigned int generation; /* from 1 */
	unsigned int lanes;
};

/* The slowest that can feed a port, as on the real cards. */
static struct express_link link_of(const struct fabric_adapter *adapter)
{
	static const struct {
		unsigned int port_tenths; /* of a Gb/s, at most */
		struct express_link link;
	} links[] = {
		{ 200, { 1, 8 } }, { 400, { 2, 8 } }, { 560, { 3, 8 } }, { 1000, { 3, 16 } }
	};
	const unsigned int tenths = port_rate(&adapter->ports[0]).tenths;

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		if (tenths <= links[i].port_tenths)
			return links[i].link;
	}
	return (struct express_link){ 4, 16 };
}

/* One line of a file of the machine's, without its end. */
static bool read_line(const char *path, char text[LIST_MAX])
{
	const int fd = file_open_at(AT_FDCWD, path, O_RDONLY);
	const long length = fd < 0 ? 0 : syscall(SYS_read, fd, text, LIST_MAX - 1);

	if (fd >= 0)
		sys_close(fd);
	text[length > 0 ? length - 1 : 0] = '\0';
	return text[0];
}

/* The machine's first NUMA node with CPUs. Without NUMA it is -1, and all CPUs are near. */
static int find_near_cpus(char list[LIST_MAX])
{
	char path[sizeof("/sys/devices/system/node/node-2147483648/cpulist")];

	if (read_line("/sys/devices/system/node/has_cpu", list)) {
		const int node = (int)strtol(list, NULL, 10);

		snprintf(path, sizeof(path), "/sys/devices/system/node/node%d/cpulist", node);
		if (read_line(path, list))
			return node;
	}
	if (!read_line("/sys/devices/system/cpu/online", list))
		snprintf(list, LIST_MAX, "0-%ld", sysconf(_SC_NPROCESSORS_ONLN) - 1);
	return -1;
}

/* A list such as "0-3,8" as words of 32 bits, the highest first. */
static void describe_mask(struct walk *walk, const char *name, char *list)
{
	uint32_t words[MOST_CPUS / 32] = { 0 };
	char text[ARRAY_SIZE(words) * sizeof("ffffffff")], *end = text;
	unsigned long highest = 0;

	for (; *list; list += !!*list) {
		unsigned long cpu = strtoul(list, &list, 10);
		const unsigned long last = *list == '-' ? strtoul(list + 1, &list, 10) : cpu;

		for (; cpu <= last && cpu < MOST_CPUS; highest = cpu++)
			words[cpu / 32] |= 1U << cpu % 32;
	}
	end += sprintf(end, "%x", words[highest / 32]);
	for (unsigned long i = highest / 32; i--;)
		end += sprintf(end, ",%08x", words[i]);
	walk_attribute(walk, name, "%s", text);
}

/* node_name may be NULL. Only a walk that wants one of the three reads the machine's files. */
static void describe_cpus(struct walk *walk, const char *mask_name, const char *list_name,
			  const char *node_name)
{
	const bool is_wanted = walk_wants(walk, mask_name) || walk_wants(walk, list_name) ||
			       (node_name && walk_wants(walk, node_name));
	char list[LIST_MAX] = "";
	const int node = is_wanted ? find_near_cpus(list) : -1;

	describe_mask(walk, mask_name, list);
	walk_attribute(walk, list_name, "%s", list);
	if (node_name)
		walk_attribute(walk, node_name, "%d", node);
}

static void put_register(uint8_t *space, unsigned int offset, unsigned int size, uint32_t value)
{
	for (unsigned int i = 0; i < size; i++)
		space[offset + i] = value >> 8 * i;
}

static void describe_configuration(struct walk *walk, const struct hca_identity *identity,
				   uint32_t class_and_revision, struct express_link link)
{
	const uint32_t id = (uint32_t)identity->pci_device << 16 | identity->pci_vendor;
	const uint32_t link_bits = link.lanes << PCI_EXP_LNKSTA_NLW_SHIFT | link.generation;
	uint8_t space[PCI_CFG_SPACE_SIZE] = { 0 };

	put_register(space, PCI_VENDOR_ID, 4, id);
	put_register(space, PCI_COMMAND, 2, PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER);
	put_register(space, PCI_STATUS, 2, PCI_STATUS_CAP_LIST);
	put_register(space, PCI_CLASS_REVISION, 4, class_and_revision);
	put_register(space, PCI_SUBSYSTEM_VENDOR_ID, 4, id);
	put_register(space, PCI_CAPABILITY_LIST, 1, EXPRESS);
	put_register(space, EXPRESS + PCI_CAP_LIST_ID, 1, PCI_CAP_ID_EXP);
	put_register(space, EXPRESS + PCI_EXP_FLAGS, 2, EXPRESS_VERSION);
	put_register(space, EXPRESS + PCI_EXP_LNKCAP, 4, link_bits);
	put_register(space, EXPRESS + PCI_EXP_LNKSTA, 2, link_bits);
	put_register(space, EXPRESS + PCI_EXP_LNKCTL2, 2, link.generation);
	walk_bytes(walk, "config", space, sizeof(space));
}

static void describe_link(struct walk *walk, struct express_link link)
{
	static const char *const rates[] = { [1] = "2.5", "5.0", "8.0", "16.0" };

	walk_attribute(walk, "current_link_speed", "%s GT/s PCIe", rates[link.generation]);
	walk_attribute(walk, "max_link_speed", "%s GT/s PCIe", rates[link.generation]);
	walk_attribute(walk, "current_link_width", "%u", link.lanes);
	walk_attribute(walk, "max_link_width", "%u", link.lanes);
}

/* The registers are reached through the command file alone, so no BAR has an address. */
static void describe_resources(struct walk *walk)
{
	static const char unassigned[] =
		"0x0000000000000000 0x0000000000000000 0x0000000000000000\n";
	char text[RESOURCES * sizeof(unassigned)], *end = text;

	for (unsigned int i = 0; i < RESOURCES; i++)
		end = stpcpy(end, unassigned);
	walk_bytes(walk, "resource", text, end - text);
	walk_attribute(walk, "irq", "0");
	walk_attribute(walk, "enable", "1");
}

void describe_pci_function(struct walk *walk, const struct fabric_adapter *adapter)
{
	const struct hca_identity *identity = &hca_model(adapter->spec.model)->identity;
	const unsigned int vendor = identity->pci_vendor, device = identity->pci_device;
	const unsigned int class =
		adapter->spec.link == LINK_INFINIBAND ? CLASS_INFINIBAND : CLASS_ETHERNET;
	const struct express_link link = link_of(adapter);
	struct ibv_device_attr attr;
	char modalias[80];

	hca_query_device(adapter, &attr);
	if (sysfs_is_for_stock_provider(adapter))
		snprintf(modalias, sizeof(modalias), "pci:v%08Xd%08Xsv%08Xsd%08Xbc%02Xsc%02Xi00",
			 vendor, device, vendor, device, class >> 16, class >> 8 & 0xff);
	else
		snprintf(modalias, sizeof(modalias), "%s", identity->private_modalias);
	walk_attribute(walk, "modalias", "%s", modalias);
	walk_attribute(walk, "uevent",
		       "PCI_CLASS=%X\nPCI_ID=%04X:%04X\nPCI_SUBSYS_ID=%04X:%04X\nPCI_SLOT_NAME=%s\n"
		       "MODALIAS=%s",
		       class, vendor, device, vendor, device, strrchr(walk->directory, '/') + 1,
		       modalias);
	walk_attribute(walk, "vendor", "0x%04x", vendor);
	walk_attribute(walk, "device", "0x%04x", device);
	walk_attribute(walk, "subsystem_vendor", "0x%04x", vendor);
	walk_attribute(walk, "subsystem_device", "0x%04x", device);
	walk_attribute(walk, "class", "0x%06x", class);
	walk_attribute(walk, "revision", "0x%02x", attr.hw_ver & 0xff);
	describe_configuration(walk, identity, class << 8 | (attr.hw_ver & 0xff), link);
	describe_link(walk, link);
	describe_resources(walk);
	describe_cpus(walk, "local_cpus", "local_cpulist", "numa_node");
}

void describe_pci_bus(struct walk *walk)
{
	describe_cpus(walk, "cpuaffinity", "cpulistaffinity", NULL);
	walk_bytes(walk, "uevent", "", 0);
}
