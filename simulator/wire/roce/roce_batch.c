// SPDX-License-Identifier: MIT
/* Runs go out by UDP segmentation offload, and all runs of a batch in one sendmmsg(). */
#include "simulator/wire/roce/roce_batch.h"

#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/wire/capture.h"

enum {
	RUN_MAX_PACKETS = 64,
	RUN_MAX_BYTES = IP_MAXPACKET - ROCE_ENVELOPE_BYTES
};

struct parcel {
	struct iovec vector;
	alignas(struct cmsghdr) uint8_t control[3 * CMSG_SPACE(sizeof(int))];
};

/* Before Linux 6.11, an interface that cannot compute checksums takes no runs. */
static atomic_bool one_by_one;

void roce_capture(const uint8_t *bytes, size_t size, const struct roce_envelope *envelope)
{
	uint8_t headers[ROCE_ENVELOPE_BYTES];
	const struct iovec parts[] = { { headers, sizeof(headers) }, { (void *)bytes, size } };

	if (likely(!capture_is_on()))
		return;
	roce_encode_envelope(headers, envelope, size);
	capture_ipv4(&own_capture, parts, ARRAY_SIZE(parts));
}

void roce_batch_begin(struct roce_batch *batch, struct in_addr destination, uint8_t tos,
		      uint8_t ttl)
{
	batch->envelope = roce_socket_envelope();
	batch->envelope.destination = destination;
	batch->envelope.tos = tos;
	batch->envelope.ttl = roce_ttl(ttl);
	batch->error = 0;
}

uint8_t *roce_batch_reserve(struct roce_batch *batch, const struct roce_packet *packet)
{
	if (batch->used + ROCE_MAX_PACKET > BATCH_BYTES || batch->run_count == BATCH_RUNS)
		roce_batch_send(batch);
	return roce_encode(batch->bytes + batch->used, packet);
}

static bool continues(const struct roce_run *run, size_t size)
{
	return size <= run->packet_size && run->length == run->packets * run->packet_size &&
	       run->packets < RUN_MAX_PACKETS && run->length + size <= RUN_MAX_BYTES &&
	       !atomic_load_explicit(&one_by_one, memory_order_relaxed);
}

void roce_batch_commit(struct roce_batch *batch, const struct roce_packet *packet)
{
	const size_t size = roce_packet_size(packet);
	struct roce_run *run;

	if (!batch->run_count || !continues(&batch->runs[batch->run_count - 1], size))
		batch->runs[batch->run_count++] =
			(struct roce_run){ .offset = batch->used, .packet_size = size };
	run = &batch->runs[batch->run_count - 1];
	batch->envelope.identification = run->packets++;
	roce_seal(batch->bytes + batch->used, size, &batch->envelope);
	roce_capture(batch->bytes + batch->used, size, &batch->envelope);
	run->length += size;
	batch->used += size;
}

static void add_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
	uint8_t *end = (uint8_t *)message->msg_control + message->msg_controllen;
	const struct cmsghdr header = { .cmsg_len = CMSG_LEN(size),
					.cmsg_level = level,
					.cmsg_type = type };

	memcpy(end, &header, sizeof(header));
	memcpy(end + CMSG_LEN(0), value, size);
	message->msg_controllen += CMSG_SPACE(size);
}

static struct mmsghdr describe(struct roce_batch *batch, const struct roce_run *run,
			       struct sockaddr_in *address, struct parcel *parcel)
{
	struct msghdr message = { .msg_name = address,
				  .msg_namelen = sizeof(*address),
				  .msg_iov = &parcel->vector,
				  .msg_iovlen = 1,
				  .msg_control = parcel->control };

	*address = (struct sockaddr_in){ .sin_family = AF_INET,
					 .sin_port = htons(ROCE_UDP_PORT),
					 .sin_addr = batch->envelope.destination };
	*parcel = (struct parcel){ .vector = { batch->bytes + run->offset, run->length } };
	add_control(&message, SOL_IP, IP_TTL, &(int){ batch->envelope.ttl }, sizeof(int));
	if (batch->envelope.tos)
		add_control(&message, SOL_IP, IP_TOS, &(int){ batch->envelope.tos }, sizeof(int));
	if (run->packets > 1)
		add_control(&message, SOL_UDP, UDP_SEGMENT, &run->packet_size,
			    sizeof(run->packet_size));
	return (struct mmsghdr){ .msg_hdr = message };
}

/* Returns the last one's result. */
static int send_singly(struct roce_batch *batch, const struct roce_run *run)
{
	int result = 0;

	batch->envelope.identification = 0;
	for (uint32_t done = 0; done < run->length; done += run->packet_size) {
		const struct roce_run single = { .offset = run->offset + done,
						 .length = MIN(run->length - done,
							       run->packet_size) };
		struct sockaddr_in address;
		struct parcel parcel;
		struct mmsghdr message = describe(batch, &single, &address, &parcel);

		roce_seal(batch->bytes + single.offset, single.length, &batch->envelope);
		result = roce_socket_send(&message, 1);
	}
	return result;
}

void roce_batch_send(struct roce_batch *batch)
{
	struct mmsghdr messages[BATCH_RUNS];
	struct parcel parcels[BATCH_RUNS];
	struct sockaddr_in address;

	for (uint32_t i = 0; i < batch->run_count; i++)
		messages[i] = describe(batch, &batch->runs[i], &address, &parcels[i]);
	for (uint32_t done = 0; done < batch->run_count;) {
		int sent = roce_socket_send(messages + done, batch->run_count - done);

		if ((sent == -EIO || sent == -EINVAL) && batch->runs[done].packets > 1) {
			sent = send_singly(batch, &batch->runs[done]);
			if (sent > 0)
				one_by_one = true;
		}
		if (sent < 0) {
			batch->error = -sent;
			break;
		}
		done += sent;
	}
	batch->used = batch->run_count = 0;
}
