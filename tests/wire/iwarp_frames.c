// SPDX-License-Identifier: MIT
/* Builds iWARP's frames, and sends or expects them on a plain socket. */
#include "tests/wire/iwarp_frames.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

struct frame current;

void put(struct frame *frame, uint64_t value, size_t size)
{
	while (size--)
		frame->bytes[frame->length++] = value >> 8 * size;
}

void put_pattern(struct frame *frame, size_t length, uint32_t seed)
{
	fill_pattern(frame->bytes + frame->length, length, seed);
	frame->length += length;
}

struct frame *start(const char *key, uint8_t flags, uint8_t revision, uint16_t data_length)
{
	current.length = strlen(key);
	memcpy(current.bytes, key, current.length);
	put(&current, (uint32_t)flags << 24 | revision << 16 | data_length, 4);
	return &current;
}

struct frame *tagged(uint16_t control, uint32_t stag, uint64_t offset)
{
	current.length = 2;
	put(&current, control, 2);
	put(&current, stag, 4);
	put(&current, offset, 8);
	return &current;
}

struct frame *untagged(uint16_t control, uint32_t queue, uint32_t msn, uint32_t offset)
{
	put(tagged(control, 0, (uint64_t)queue << 32 | msn), offset, 4);
	return &current;
}

struct frame *with_data(struct frame *frame, size_t length)
{
	put_pattern(frame, length, 1);
	return frame;
}

struct frame *with_word(struct frame *frame, uint32_t word)
{
	put(frame, word, 4);
	return frame;
}

struct frame *read_request(uint32_t msn, struct remote sink, uint32_t length, struct remote source)
{
	put(with_word(untagged(READ, 1, msn, 0), sink.rkey), sink.addr, 8);
	put(with_word(with_word(&current, length), source.rkey), source.addr, 8);
	return &current;
}

struct frame *sealed(struct frame *frame)
{
	uint32_t crc = UINT32_MAX;

	frame->bytes[0] = (frame->length - 2) >> 8;
	frame->bytes[1] = frame->length - 2;
	put(frame, 0, -frame->length % 4);
	for (size_t bit = 0; bit < 8 * frame->length; bit++)
		crc = crc >> 1 ^ ((crc ^ frame->bytes[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
	return with_word(frame, __builtin_bswap32(~crc));
}

void say(int peer, const struct frame *frame)
{
	assert_int_equal(send(peer, frame->bytes, frame->length, MSG_NOSIGNAL), frame->length);
}

void spell(int peer, const struct frame *frame)
{
	for (size_t i = 0; i < frame->length; i++) {
		assert_int_equal(send(peer, frame->bytes + i, 1, MSG_NOSIGNAL), 1);
		usleep(100);
	}
}

void hear(int peer, const struct frame *frame)
{
	static uint8_t heard[sizeof(frame->bytes)];

	assert_int_equal(recv(peer, heard, frame->length, MSG_WAITALL), frame->length);
	assert_memory_equal(heard, frame->bytes, frame->length);
}

void hear_nothing(int peer)
{
	OK(poll(&(struct pollfd){ .fd = peer, .events = POLLIN }, 1, 10 * QUIET_MS));
}

void hear_end(int peer, int error)
{
	char byte;

	errno = 0;
	assert_int_equal(recv(peer, &byte, 1, 0), error ? -1 : 0);
	assert_int_equal(errno, error);
	OK(close(peer));
}

void hear_terminate(int peer, uint16_t cause, enum quote quote)
{
	const uint32_t bits =
		(quote ? QUOTES_LENGTH | QUOTES_DDP : 0) | (quote == QUOTE_READ ? QUOTES_RDMAP : 0);
	uint8_t offender[QUOTE_READ];

	memcpy(offender, current.bytes, quote);
	with_word(untagged(TERMINATE, 2, 1, 0), (uint32_t)cause << 16 | bits);
	memcpy(current.bytes + current.length, offender, quote);
	current.length += quote;
	hear(peer, sealed(&current));
	hear_end(peer, 0);
}

void hear_message(int peer, uint16_t control, struct remote sink, size_t length)
{
	static uint8_t message[END_BUFFER_SIZE];
	int mss;

	OK(getsockopt(peer, IPPROTO_TCP, TCP_MAXSEG, &mss, &(socklen_t){ sizeof(mss) }));
	fill_pattern(message, length, 1);
	for (size_t done = 0, part; done < length; done += part) {
		const size_t room =
			mss / 4 * 4 - (control == SEND ? QUOTE_UNTAGGED : QUOTE_TAGGED) - 4;
		const uint16_t flags = length - done > room ? control & ~LAST : control;

		part = MIN(length - done, room);
		if (control == SEND)
			untagged(flags, 0, 1, done);
		else
			tagged(flags, sink.rkey, sink.addr + done);
		memcpy(current.bytes + current.length, message + done, part);
		current.length += part;
		hear(peer, sealed(&current));
	}
}
