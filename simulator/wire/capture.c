// SPDX-License-Identifier: MIT
/*
 * Writes pcapng. libpcap writes only the older format, which has one link type for a whole file,
 * and does so through a stdio buffer that would tear the records of concurrent processes.
 */
#include "simulator/wire/capture.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "simulator/fabric/process.h"
#include "simulator/runtime/service.h"
#include "simulator/wire/crc.h"

enum {
	BLOCK_SECTION = 0x0a0d0d0a,
	BLOCK_INTERFACE = 1,
	BLOCK_PACKET = 6,
	BYTE_ORDER_MARK = 0x1a2b3c4d,
	OPTION_RESOLUTION = 9,
	NANOSECONDS = 9,
	LINKTYPE_ETHERNET = 1,
	LINKTYPE_ERF = 197,
	ERF_INFINIBAND = 21,
	ERF_VARYING_LENGTH = 4,
};

enum interface {
	INTERFACE_ETHERNET,
	INTERFACE_INFINIBAND
};

struct section_block {
	uint32_t type, size;
	uint32_t byte_order;
	uint16_t major, minor;
	int32_t length[2];
	uint32_t size_again;
};

struct interface_block {
	uint32_t type, size;
	uint16_t link_type, reserved;
	uint32_t snap_length;
	uint16_t option, option_length;
	uint8_t resolution[4];
	uint32_t end_of_options;
	uint32_t size_again;
};

struct packet_block {
	uint32_t type, size;
	uint32_t interface;
	uint32_t time_high, time_low;
	uint32_t captured, length;
};

/* Wireshark decodes InfiniBand only inside one of these. */
struct erf_header {
	__le64 time; /* seconds, with 32 bits of fraction */
	uint8_t type, flags;
	__be16 record_length, losses, wire_length;
};
static_assert(sizeof(struct erf_header) == 16, "ERF");

struct file_header {
	struct section_block section;
	struct interface_block interfaces[2];
};
static_assert(sizeof(struct file_header) == 28 + 2 * 32, "pcapng's blocks have no holes");

struct audience own_capture;

static struct interface_block describe_interface(uint16_t link_type)
{
	return (struct interface_block){ .type = BLOCK_INTERFACE,
					 .size = sizeof(struct interface_block),
					 .link_type = link_type,
					 .option = OPTION_RESOLUTION,
					 .option_length = 1,
					 .resolution = { NANOSECONDS },
					 .size_again = sizeof(struct interface_block) };
}

/* The lock keeps two processes from both finding the file empty. */
static int start_file(int fd)
{
	const struct file_header header = {
		.section = { .type = BLOCK_SECTION,
			     .size = sizeof(struct section_block),
			     .byte_order = BYTE_ORDER_MARK,
			     .major = 1,
			     .length = { -1, -1 },
			     .size_again = sizeof(struct section_block) },
		.interfaces = { [INTERFACE_ETHERNET] = describe_interface(LINKTYPE_ETHERNET),
				[INTERFACE_INFINIBAND] = describe_interface(LINKTYPE_ERF) },
	};
	struct stat status;
	int error = 0;

	if (flock(fd, LOCK_EX) || fstat(fd, &status))
		return -errno;
	/* Nothing else keeps appends whole. */
	if (!S_ISREG(status.st_mode))
		error = -ESPIPE;
	else if (!status.st_size && write(fd, &header, sizeof(header)) < 0)
		error = -errno;
	flock(fd, LOCK_UN);
	return error;
}

static int open_file(const char *path, int flags)
{
	const int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | flags, 0666);
	const int error = fd < 0 ? -errno : start_file(fd);

	if (error && fd >= 0)
		close(fd);
	return error ?: fd;
}

int capture_open(const char *path, bool afresh)
{
	const int error = crc_load();
	const int fd = error ?: open_file(path, afresh ? O_TRUNC : 0);

	if (error)
		return error;
	if (fd < 0)
		return diag_refuse(-fd, RULE_SETUP,
				   "cannot capture to %s: %s; give --pcap a regular file", path,
				   strerror(-fd));
	own_capture.fds[0] = descriptor_set_aside(fd);
	own_capture.inodes[0] = remote_file_of(own_capture.fds[0]).inode;
	own_capture.count = 1;
	return 0;
}

void capture_announce(void)
{
	process_slot(process_self)->capture =
		(struct remote_file){ own_capture.fds[0], own_capture.inodes[0] };
	if (capture_is_on())
		fabric->has_captures = true;
}

void audience_add(struct audience *audience, process_id process)
{
	const struct remote_file file = process_slot(process)->capture;
	const int saved_errno = errno;
	int fd;

	if (!process || !file.inode || audience->count == MAX_AUDIENCE)
		return;
	for (unsigned int i = 0; i < audience->count; i++) {
		if (audience->inodes[i] == file.inode)
			return;
	}
	fd = crc_load() ?: process_open_file(process, &file);
	if (fd >= 0) {
		fcntl(fd, F_SETFL, O_APPEND);
		audience->inodes[audience->count] = file.inode;
		audience->fds[audience->count++] = fd;
	}
	errno = saved_errno;
}

void audience_close(const struct audience *audience)
{
	for (unsigned int i = own_capture.count; i < audience->count; i++)
		syscall(SYS_close, audience->fds[i]);
}

static size_t total_length(const struct iovec *parts, unsigned int count)
{
	size_t length = 0;

	for (unsigned int i = 0; i < count; i++)
		length += parts[i].iov_len;
	return length;
}

static void append(int fd, const struct iovec *record, unsigned int count)
{
	static atomic_bool reported;
	const long written = syscall(SYS_writev, fd, record, count);

	if (written != (long)total_length(record, count) && !atomic_exchange(&reported, true))
		diag_warn(RULE_SETUP, "the capture loses packets: %s; give --pcap more room",
			  strerror(written < 0 ? errno : ENOSPC));
}

static void record_packet(const struct audience *audience, enum interface interface,
			  struct iovec link_header, const struct iovec *parts, unsigned int count)
{
	const uint32_t length = link_header.iov_len + total_length(parts, count);
	const uint32_t padding = -length % 4;
	const int saved_errno = errno;
	struct packet_block block = { .type = BLOCK_PACKET,
				      .size = sizeof(block) + length + padding + sizeof(uint32_t),
				      .interface = interface,
				      .captured = length,
				      .length = length };
	uint32_t tail[2] = { 0, block.size };
	struct iovec record[CAPTURE_MAX_PARTS + 3] = { { &block, sizeof(block) }, link_header };
	struct timespec now;
	uint64_t time;

	clock_gettime(CLOCK_REALTIME, &now);
	time = now.tv_sec * SECOND + now.tv_nsec;
	block.time_high = time >> 32;
	block.time_low = time;
	memcpy(&record[2], parts, count * sizeof(*parts));
	record[2 + count] = (struct iovec){ (uint8_t *)tail + 4 - padding, padding + 4 };
	for (unsigned int i = 0; i < audience->count; i++)
		append(audience->fds[i], record, count + 3);
	errno = saved_errno;
}

void capture_infiniband(const struct audience *audience, const struct iovec *parts,
			unsigned int count)
{
	const size_t length = total_length(parts, count);
	struct erf_header header = { .type = ERF_INFINIBAND,
				     .flags = ERF_VARYING_LENGTH,
				     .record_length = htons(sizeof(header) + length),
				     .wire_length = htons(length) };
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	header.time = htole64((uint64_t)now.tv_sec << 32 | ((uint64_t)now.tv_nsec << 32) / SECOND);
	record_packet(audience, INTERFACE_INFINIBAND, (struct iovec){ &header, sizeof(header) },
		      parts, count);
}

/* A socket does not show MAC addresses, so each is made of the end of the IP address. */
void capture_ethernet(const struct audience *audience, uint16_t type, const struct iovec *parts,
		      unsigned int count)
{
	const bool is_ipv4 = type == ETHERTYPE_IP;
	const size_t address_size = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	const uint8_t *end = (const uint8_t *)parts->iov_base +
			     (is_ipv4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));
	struct ether_header header = { .ether_dhost = { 2 },
				       .ether_shost = { 2 },
				       .ether_type = htons(type) };

	memcpy(header.ether_dhost + 2, end - 4, 4);
	memcpy(header.ether_shost + 2, end - address_size - 4, 4);
	record_packet(audience, INTERFACE_ETHERNET, (struct iovec){ &header, sizeof(header) },
		      parts, count);
}
