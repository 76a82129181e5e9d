// SPDX-License-Identifier: MIT
/* Encodes and decodes MPA's frames. */
#include "simulator/wire/mpa.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <linux/types.h>
#include <string.h>
#include <sys/param.h>

#include "simulator/wire/crc.h"

enum {
	KEY_BYTES = 16,
	FLAG_MARKERS = 0x80,
	FLAG_CRC = 0x40,
	FLAG_REJECT = 0x20,
	FLAG_ENHANCED = 0x10,
	IRD_PEER_TO_PEER = 0x8000,
	IRD_RTR_SEND = 0x4000,
	ORD_RTR_WRITE = 0x8000,
	ORD_RTR_READ = 0x4000,
};

struct start_header {
	char key[KEY_BYTES];
	uint8_t flags;
	uint8_t revision;
	__be16 data_length;
};
static_assert(sizeof(struct start_header) == MPA_START_HEADER, "MPA request and reply");

/* Counts as the first private data of an enhanced frame. */
struct depths {
	__be16 ird;
	__be16 ord;
};
static_assert(sizeof(struct depths) == MPA_DEPTHS_BYTES, "IRD and ORD");

static const char *key_of(const struct mpa_start *start)
{
	return start->is_reply ? "MPA ID Rep Frame" : "MPA ID Req Frame";
}

size_t mpa_start_encode(uint8_t frame[MPA_MAX_START], const struct mpa_start *start)
{
	const struct depths depths = {
		htobe16(start->ird | (start->peer_to_peer ? IRD_PEER_TO_PEER : 0) |
			(start->rtr & RTR_SEND ? IRD_RTR_SEND : 0)),
		htobe16(start->ord | (start->rtr & RTR_WRITE ? ORD_RTR_WRITE : 0) |
			(start->rtr & RTR_READ ? ORD_RTR_READ : 0)),
	};
	const size_t extra = start->enhanced ? sizeof(depths) : 0;
	struct start_header header = {
		.flags = FLAG_CRC | (start->rejects ? FLAG_REJECT : 0) |
			 (start->enhanced ? FLAG_ENHANCED : 0),
		.revision = start->revision,
		.data_length = htobe16(extra + start->data_length),
	};

	memcpy(header.key, key_of(start), KEY_BYTES);
	memcpy(frame, &header, sizeof(header));
	memcpy(frame + sizeof(header), &depths, extra);
	if (start->data_length)
		memcpy(frame + sizeof(header) + extra, start->data, start->data_length);
	return sizeof(header) + extra + start->data_length;
}

static void take_depths(struct mpa_start *start)
{
	struct depths depths;
	uint16_t ird, ord;

	memcpy(&depths, start->data, sizeof(depths));
	start->data += sizeof(depths);
	start->data_length -= sizeof(depths);
	ird = be16toh(depths.ird);
	ord = be16toh(depths.ord);
	start->ird = ird & MPA_ANY_DEPTH;
	start->ord = ord & MPA_ANY_DEPTH;
	start->peer_to_peer = ird & IRD_PEER_TO_PEER;
	if (start->peer_to_peer)
		start->rtr = (ird & IRD_RTR_SEND ? RTR_SEND : 0) |
			     (ord & ORD_RTR_WRITE ? RTR_WRITE : 0) |
			     (ord & ORD_RTR_READ ? RTR_READ : 0);
}

static const char *check_start(const struct mpa_start *start)
{
	if (start->revision != 1 && start->revision != 2)
		return "its MPA revision is neither 1 nor 2";
	if (start->data_length > MPA_MAX_PRIVATE_DATA)
		return "it announces more than MPA's 512 bytes of private data";
	if (start->enhanced && start->data_length < sizeof(struct depths))
		return "it announces an IRD and ORD, and has no room for them";
	return NULL;
}

int mpa_start_decode(const uint8_t *frame, size_t length, struct mpa_start *start,
		     const char **cause)
{
	struct start_header header;

	*cause = "its first bytes are not MPA's";
	if (memcmp(frame, key_of(start), MIN(length, KEY_BYTES)) != 0)
		return -EPROTO;
	if (length < sizeof(header))
		return sizeof(header) - length;
	memcpy(&header, frame, sizeof(header));
	*start = (struct mpa_start){
		.is_reply = start->is_reply,
		.rejects = start->is_reply && (header.flags & FLAG_REJECT),
		.wants_markers = header.flags & FLAG_MARKERS,
		.revision = header.revision,
		.enhanced = header.revision == 2 && (header.flags & FLAG_ENHANCED),
		.data_length = be16toh(header.data_length),
		.data = frame + sizeof(header),
	};
	*cause = check_start(start);
	if (*cause)
		return -EPROTO;
	if (length < sizeof(header) + start->data_length)
		return sizeof(header) + start->data_length - length;
	if (start->enhanced)
		take_depths(start);
	return 0;
}

uint32_t mpa_seal(uint8_t *fpdu)
{
	const uint32_t used = MPA_LENGTH_BYTES + mpa_segment_length(fpdu);
	const uint32_t covered = mpa_fpdu_size(fpdu) - MPA_CRC_BYTES;
	__le32 crc;

	memset(fpdu + used, 0, covered - used);
	crc = htole32(crc_32c(0, fpdu, covered));
	memcpy(fpdu + covered, &crc, sizeof(crc));
	return covered + sizeof(crc);
}

bool mpa_is_intact(const uint8_t *fpdu)
{
	const uint32_t covered = mpa_fpdu_size(fpdu) - MPA_CRC_BYTES;
	const __le32 crc = htole32(crc_32c(0, fpdu, covered));

	return !memcmp(fpdu + covered, &crc, sizeof(crc));
}
