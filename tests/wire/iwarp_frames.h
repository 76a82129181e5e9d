// SPDX-License-Identifier: MIT
/*
 * iWARP's frames, for a scripted peer to say and to expect. They are spelt out from RFC 5040, 5041,
 * 5044 and 6581, and share no code with the simulator.
 */
#pragma once

#include "tests/cm/cm_end.h"

#define REQUEST "MPA ID Req Frame"
#define REPLY "MPA ID Rep Frame"

enum {
	/* An MPA frame's flags */
	MARKERS = 0x80,
	CRC = 0x40,
	REJECT = 0x20,
	ENHANCED = 0x10,
	/* DDP's and RDMAP's control bytes, of a message's last segment */
	WRITE = 0xc140,
	READ = 0x4141,
	RESPONSE = 0xc142,
	SEND = 0x4143,
	SEND_INVALIDATE = 0x4144,
	TERMINATE = 0x4147,
	LAST = 0x4000,
	/* A TERMINATE's M, D and R bits */
	QUOTES_LENGTH = 0x8000,
	QUOTES_DDP = 0x4000,
	QUOTES_RDMAP = 0x2000,
};

/* The bytes of a segment's length and its headers. */
enum quote {
	QUOTE_NOTHING = 0,
	QUOTE_TAGGED = 16,
	QUOTE_UNTAGGED = 20,
	QUOTE_READ = 48,
};

struct frame {
	size_t length;
	uint8_t bytes[65536];
};

extern struct frame current;

void put(struct frame *frame, uint64_t value, size_t size);
void put_pattern(struct frame *frame, size_t length, uint32_t seed);

/* Each of these three starts anew in the one frame that there is. */
struct frame *start(const char *key, uint8_t flags, uint8_t revision, uint16_t data_length);
struct frame *tagged(uint16_t control, uint32_t stag, uint64_t offset);
struct frame *untagged(uint16_t control, uint32_t queue, uint32_t msn, uint32_t offset);

struct frame *with_data(struct frame *frame, size_t length);
struct frame *with_word(struct frame *frame, uint32_t word);
struct frame *read_request(uint32_t msn, struct remote sink, uint32_t length, struct remote source);
struct frame *sealed(struct frame *frame);

void say(int peer, const struct frame *frame);

/* TCP keeps no boundaries. */
void spell(int peer, const struct frame *frame);

void hear(int peer, const struct frame *frame);
void hear_nothing(int peer);

/* The error is 0 for a FIN. */
void hear_end(int peer, int error);

/* It quotes so many bytes of the frame that was made last, from its length on. */
void hear_terminate(int peer, uint16_t cause, enum quote quote);

/* The message that the start names, in as few FPDUs as fit the MSS. Its bytes are pattern 1. */
void hear_message(int peer, uint16_t control, struct remote sink, size_t length);
