// SPDX-License-Identifier: MIT
/*
 * MPA's formats (RFC 5044, and RFC 6581 for revision 2): the two frames that start a connection,
 * and the length, padding and CRC around each segment after them. crc_load() has come first.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	MPA_START_HEADER = 20,
	MPA_DEPTHS_BYTES = 4, /* that an enhanced frame has before the private data */
	MPA_MAX_PRIVATE_DATA = 512,
	MPA_MAX_START = MPA_START_HEADER + MPA_MAX_PRIVATE_DATA,
	MPA_ANY_DEPTH = 0x3fff, /* an IRD or ORD that the programs settle themselves */
	MPA_LENGTH_BYTES = 2,
	MPA_CRC_BYTES = 4,
	MPA_MAX_FPDU = 65544,
};

/* The empty messages by which an initiator can say that it is ready to receive. */
enum mpa_rtr {
	RTR_SEND = 1,
	RTR_WRITE = 2,
	RTR_READ = 4,
};

/* A request or reply. Ours always ask for CRCs, which turns them on in both directions. */
struct mpa_start {
	bool is_reply;
	bool rejects;
	bool wants_markers;
	uint8_t revision;
	bool enhanced; /* revision 2 only: the next four are present */
	bool peer_to_peer;
	uint8_t rtr; /* enum mpa_rtr */
	uint16_t ird;
	uint16_t ord;
	uint16_t data_length;
	const uint8_t *data;
};

/* Returns the frame's size. */
size_t mpa_start_encode(uint8_t frame[MPA_MAX_START], const struct mpa_start *start);

/*
 * Returns how many more bytes it needs, 0 once it has filled in *start, or -EPROTO with a *cause.
 * start->is_reply says which frame is expected.
 */
int mpa_start_decode(const uint8_t *frame, size_t length, struct mpa_start *start,
		     const char **cause);

static inline uint32_t mpa_segment_length(const uint8_t *fpdu)
{
	return fpdu[0] << 8 | fpdu[1];
}

static inline uint32_t mpa_fpdu_size(const uint8_t *fpdu)
{
	return ((MPA_LENGTH_BYTES + mpa_segment_length(fpdu) + 3) & ~3U) + MPA_CRC_BYTES;
}

/* Adds the padding and the CRC to a length and its segment. Returns the FPDU's size. */
uint32_t mpa_seal(uint8_t *fpdu);
bool mpa_is_intact(const uint8_t *fpdu);
