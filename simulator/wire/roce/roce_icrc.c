// SPDX-License-Identifier: MIT
/* The invariant CRC, and the IPv4 and UDP headers that go into it. */
#include <assert.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <string.h>

#include "simulator/wire/crc.h"
#include "simulator/wire/roce/roce_packet.h"

/* Polynomials modulo that of CRC-32, in its order of bits: x^0 is the highest. */
#define MODULUS UINT32_C(0xedb88320)
#define ONE UINT32_C(0x80000000)
#define X_INVERSE ((uint32_t)(MODULUS << 1 | 1))

enum {
	BTH_CONGESTION_BYTE = 4
};

struct headers {
	struct iphdr ip;
	struct udphdr udp;
};
static_assert(sizeof(struct headers) == ROCE_ENVELOPE_BYTES, "IPv4 and UDP");

struct invariant_headers {
	uint8_t lrh[8];
	struct headers headers;
};
static_assert(sizeof(struct invariant_headers) == 36, "no padding");

static struct headers headers_for(const struct roce_envelope *envelope, size_t size)
{
	return (struct headers){
		.ip = { .version = IPVERSION,
			.ihl = sizeof(struct iphdr) / 4,
			.tos = envelope->tos,
			.tot_len = htons(sizeof(struct headers) + size),
			.id = htons(envelope->identification),
			.frag_off = htons(IP_DF),
			.ttl = envelope->ttl,
			.protocol = IPPROTO_UDP,
			.saddr = envelope->source.s_addr,
			.daddr = envelope->destination.s_addr },
		.udp = { .source = envelope->source_port,
			 .dest = htons(ROCE_UDP_PORT),
			 .len = htons(sizeof(struct udphdr) + size) },
	};
}

void roce_encode_envelope(uint8_t bytes[ROCE_ENVELOPE_BYTES], const struct roce_envelope *envelope,
			  size_t size)
{
	struct headers headers = headers_for(envelope, size);

	headers.ip.check = ~internet_sum(0, &headers.ip, sizeof(headers.ip));
	memcpy(bytes, &headers, sizeof(headers));
}

/* The fields that routers change are all ones. */
static struct invariant_headers invariant_of(const struct roce_envelope *envelope, size_t size)
{
	struct invariant_headers start = { .headers = headers_for(envelope, size) };

	memset(start.lrh, 0xff, sizeof(start.lrh));
	start.headers.ip.tos = start.headers.ip.ttl = 0xff;
	start.headers.ip.check = start.headers.udp.check = 0xffff;
	return start;
}

static inline uint32_t icrc(const uint8_t *bytes, size_t size, const void *invariant,
			    size_t invariant_size)
{
	uint8_t start[NETWORK_MAX_HEADERS + ROCE_BTH_BYTES];

	memcpy(start, invariant, invariant_size);
	memcpy(start + invariant_size, bytes, ROCE_BTH_BYTES);
	start[invariant_size + BTH_CONGESTION_BYTE] = 0xff;
	return crc_32(crc_32(0, start, invariant_size + ROCE_BTH_BYTES), bytes + ROCE_BTH_BYTES,
		      size - ROCE_BTH_BYTES - ROCE_ICRC_BYTES);
}

void icrc_seal(uint8_t *bytes, size_t size, const void *invariant, size_t invariant_size)
{
	const __le32 crc = htole32(icrc(bytes, size, invariant, invariant_size));

	memcpy(bytes + size - sizeof(crc), &crc, sizeof(crc));
}

void roce_seal(uint8_t *bytes, size_t size, const struct roce_envelope *envelope)
{
	const struct invariant_headers invariant = invariant_of(envelope, size);

	icrc_seal(bytes, size, &invariant, sizeof(invariant));
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		product ^= a & ONE ? b : 0;
		b = b >> 1 ^ (b & 1 ? MODULUS : 0);
	}
	return product;
}

/* The factor that takes a difference in the CRC back to the identification field. */
static uint32_t rewinder(size_t size)
{
	static _Atomic uint32_t known[ROCE_MAX_PACKET / 4 + 1];
	uint32_t factor = atomic_load_explicit(&known[size / 4], memory_order_relaxed);
	size_t bits =
		8 * (ROCE_ENVELOPE_BYTES - offsetof(struct iphdr, id) + size - ROCE_ICRC_BYTES);

	if (factor)
		return factor;
	factor = ONE;
	for (uint32_t power = X_INVERSE; bits; bits >>= 1, power = multiply(power, power)) {
		if (bits & 1)
			factor = multiply(factor, power);
	}
	atomic_store_explicit(&known[size / 4], factor, memory_order_relaxed);
	return factor;
}

/*
 * A CRC is linear. So if a wrong guess at the identification is all that is wrong, the difference
 * between the two CRCs is that error times a power of x, and dividing leaves only 16 bits.
 */
bool roce_verify(const uint8_t *bytes, size_t size, struct roce_envelope *envelope)
{
	const struct invariant_headers invariant = invariant_of(envelope, size);
	uint32_t error;
	__le32 crc;

	memcpy(&crc, bytes + size - sizeof(crc), sizeof(crc));
	error = le32toh(crc) ^ icrc(bytes, size, &invariant, sizeof(invariant));
	if (!error)
		return true;
	error = multiply(error, rewinder(size));
	if (error > UINT16_MAX)
		return false;
	envelope->identification ^= __builtin_bswap16(error);
	return true;
}
