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
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "simulator/fabric/process.h"
#include "simulator/runtime/service.h"
#include "simulator/runtime/threads/thread.h"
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
	ETHERTYPE_ROCE = 0x8915,
	VCRC_BYTES = 2,
	MAX_PARTS = 3,
	MAX_PEERS = GROUP_MAX_MEMBERS,
	PENDING_BYTES = 96 << 10, /* more than any one record */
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

/*
 * A process keeps no descriptor of another's file, since its table may be full. Reaching one
 * therefore takes a thread, so records are gathered, and written together.
 */
struct capture_peers {
	unsigned int count;
	struct {
		process_id owner;
		struct remote_file file;
	} files[MAX_PEERS];
	size_t used;
	uint8_t pending[PENDING_BYTES];
};

struct descriptor capture_file;
const struct capture_set own_capture;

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
	int error = descriptor_adopt(
		&capture_file,
		open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | flags, 0666));
	const int fd = error ?: descriptor_get(&capture_file);

	error = fd < 0 ? fd : start_file(fd);
	if (fd >= 0)
		descriptor_put(&capture_file);
	if (error)
		descriptor_close(&capture_file);
	return error;
}

int capture_open(const char *path, bool afresh)
{
	int error = crc_load();

	if (error)
		return error;
	error = open_file(path, afresh ? O_TRUNC : 0);
	if (!error)
		return 0;
	return diag_refuse(-error, RULE_SETUP,
			   "cannot capture to %s: %s; give --pcap a regular file", path,
			   strerror(-error));
}

void capture_announce(void)
{
	struct fabric_process *process = process_slot(process_self);

	process->capture = (struct remote_file){ 0 };
	if (!capture_is_on())
		return;
	process->capture = process_offer_file(&capture_file);
	fabric->has_captures = true;
}

static void report_loss(int error)
{
	static atomic_bool reported;

	if (!atomic_exchange(&reported, true))
		diag_warn(RULE_SETUP, "the capture loses packets: %s; %s", strerror(error),
			  error == ENOSPC || error == EDQUOT || error == EFBIG
				  ? "give --pcap more room"
				  : "see `softhca doctor`");
}

static bool is_same_file(const struct remote_file *file, uint32_t device, uint64_t inode)
{
	return file->inode == inode && file->device == device;
}

static bool set_has(const struct capture_set *set, const struct remote_file *file)
{
	if (capture_is_on() && is_same_file(file, capture_file.device, capture_file.inode))
		return true;
	for (unsigned int i = 0; set->peers && i < set->peers->count; i++) {
		if (is_same_file(&set->peers->files[i].file, file->device, file->inode))
			return true;
	}
	return false;
}

void capture_set_add(struct capture_set *set, process_id process)
{
	const struct remote_file file = process_slot(process)->capture;
	const int saved_errno = errno;
	struct capture_peers *peers = set->peers;

	if (!process || !file.inode || set_has(set, &file))
		return;
	/* A doorbell may be running on a small signal stack. */
	if (!peers && !crc_load()) {
		signals_hold();
		peers = set->peers = malloc(sizeof(*peers));
		signals_release();
		if (peers)
			peers->count = peers->used = 0;
		else
			report_loss(ENOMEM);
	}
	if (peers && peers->count < MAX_PEERS) {
		peers->files[peers->count].owner = process;
		peers->files[peers->count++].file = file;
	}
	errno = saved_errno;
}

static size_t total_length(const struct iovec *parts, unsigned int count)
{
	size_t length = 0;

	for (unsigned int i = 0; i < count; i++)
		length += parts[i].iov_len;
	return length;
}

static int append(int fd, const struct iovec *parts, unsigned int count)
{
	const long written = syscall(SYS_writev, fd, parts, count);

	if (written < 0)
		return -errno;
	return (size_t)written == total_length(parts, count) ? 0 : -ENOSPC;
}

static int append_pending(int fd, void *argument)
{
	struct capture_peers *peers = argument;

	if (syscall(SYS_fcntl, fd, F_SETFL, O_APPEND))
		return -errno;
	return append(fd, &(struct iovec){ peers->pending, peers->used }, 1);
}

/* A peer that has gone, or has lost its file, wants no more. */
static void flush_peers(struct capture_peers *peers)
{
	for (unsigned int i = 0; i < peers->count && peers->used; i++) {
		const process_id owner = peers->files[i].owner;
		const int error =
			process_use_file(owner, &peers->files[i].file, append_pending, peers);

		if (error && error != -ESTALE && error != -ENOENT && process_is_alive(owner))
			report_loss(-error);
	}
	peers->used = 0;
}

void capture_set_close(struct capture_set *set)
{
	const int saved_errno = errno;

	if (!set->peers)
		return;
	flush_peers(set->peers);
	signals_hold();
	free(set->peers);
	signals_release();
	set->peers = NULL;
	errno = saved_errno;
}

static void append_for_peers(struct capture_peers *peers, const struct iovec *parts,
			     unsigned int count)
{
	if (peers->used + total_length(parts, count) > sizeof(peers->pending))
		flush_peers(peers);
	for (unsigned int i = 0; i < count; i++) {
		if (parts[i].iov_len)
			memcpy(peers->pending + peers->used, parts[i].iov_base, parts[i].iov_len);
		peers->used += parts[i].iov_len;
	}
}

static void append_own(const struct iovec *parts, unsigned int count)
{
	const int fd = descriptor_get(&capture_file);
	int error;

	if (fd < 0)
		return;
	error = append(fd, parts, count);
	descriptor_put(&capture_file);
	if (error)
		report_loss(-error);
}

static void record_packet(const struct capture_set *set, enum interface interface,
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
	struct iovec record[MAX_PARTS + 3] = { { &block, sizeof(block) }, link_header };
	struct timespec now;
	uint64_t time;

	clock_gettime(CLOCK_REALTIME, &now);
	time = now.tv_sec * SECOND + now.tv_nsec;
	block.time_high = time >> 32;
	block.time_low = time;
	memcpy(&record[2], parts, count * sizeof(*parts));
	record[2 + count] = (struct iovec){ (uint8_t *)tail + 4 - padding, padding + 4 };
	if (capture_is_on())
		append_own(record, count + 3);
	if (set->peers)
		append_for_peers(set->peers, record, count + 3);
	errno = saved_errno;
}

static void record_infiniband(const struct capture_set *set, const struct iovec *parts,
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
	record_packet(set, INTERFACE_INFINIBAND, (struct iovec){ &header, sizeof(header) }, parts,
		      count);
}

/* A socket does not show MAC addresses, so each is made of the end of the IP address. */
static void record_ethernet(const struct capture_set *set, uint16_t type, const struct iovec *parts,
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
	record_packet(set, INTERFACE_ETHERNET, (struct iovec){ &header, sizeof(header) }, parts,
		      count);
}

void capture_ipv4(const struct capture_set *set, const struct iovec *parts, unsigned int count)
{
	record_ethernet(set, ETHERTYPE_IP, parts, count);
}

void capture_packet(const struct capture_set *set, const struct network_path *path, uint8_t *packet,
		    size_t size)
{
	static const uint16_t ether_types[] = { [NETWORK_ROCE_V1] = ETHERTYPE_ROCE,
						[NETWORK_ROCE_IPV4] = ETHERTYPE_IP,
						[NETWORK_ROCE_IPV6] = ETHERTYPE_IPV6 };
	uint8_t headers[NETWORK_MAX_HEADERS], vcrc[VCRC_BYTES] = { 0 };
	const struct iovec parts[] = { { headers, network_encode(headers, path, packet, size) },
				       { packet, size },
				       { vcrc, sizeof(vcrc) } };

	if (ether_types[path->kind])
		record_ethernet(set, ether_types[path->kind], parts, 2);
	else
		record_infiniband(set, parts, ARRAY_SIZE(parts));
}
