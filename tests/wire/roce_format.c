// SPDX-License-Identifier: MIT
/* RoCEv2's headers and ICRC, against packets that Linux 6.12's rxe has sent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "simulator/wire/crc.h"
#include "simulator/wire/roce/roce_packet.h"

#define FETCH_ADD                                                          \
	"450000482f7540004011872cc0000202c0000201c44012b700340000"         \
	"1400ffff0000004080f42a5600005603a2b540007310f8010000000000000001" \
	"000000000000000036a210f0"
#define ATOMIC_ACK                                                 \
	"4500003844d74000401171dac0000202c0000201c48012b700240000" \
	"1200ffff0000004000858e511f000001958cf50e39cc2c8715fb0e22"
#define DATAGRAM                                                   \
	"4500003c4bd9400040116ad4c0000202c0000201d07812b700280000" \
	"6430ffff0000004000017f4c1111111100000013007b7b7b7b0000009b739053"

/* Parses the packet as it would come from a socket, and checks that encoding gives it back. */
static struct roce_packet round_trip(const char *hex)
{
	static uint8_t whole[128];
	uint8_t *bytes = whole + ROCE_ENVELOPE_BYTES, again[sizeof(whole)];
	const size_t size = strlen(hex) / 2 - ROCE_ENVELOPE_BYTES;
	struct roce_envelope envelope = { .ttl = 64 };
	struct roce_packet packet;

	for (size_t i = 0; hex[2 * i]; i++)
		whole[i] = strtoul((char[]){ hex[2 * i], hex[2 * i + 1], 0 }, NULL, 16);
	memcpy(&envelope.source, whole + 12, 4);
	memcpy(&envelope.destination, whole + 16, 4);
	memcpy(&envelope.source_port, whole + 20, 2);
	assert_true(roce_parse(bytes, size, &packet));
	assert_true(roce_verify(bytes, size, &envelope));
	assert_int_equal(envelope.identification, whole[4] << 8 | whole[5]);

	assert_int_equal(roce_packet_size(&packet), size);
	roce_encode_envelope(again, &envelope, size);
	memcpy(roce_encode(again + ROCE_ENVELOPE_BYTES, &packet), packet.payload, packet.length);
	roce_seal(again + ROCE_ENVELOPE_BYTES, size, &envelope);
	assert_memory_equal(again, whole, ROCE_ENVELOPE_BYTES + size);
	return packet;
}

static void packets_of_rxe(void **state)
{
	struct roce_packet packet = round_trip(FETCH_ADD);

	(void)state;
	assert_int_equal(packet.opcode, ROCE_RC | ROCE_FETCH_ADD);
	assert_true(packet.ack_request);
	assert_int_equal(packet.qpn, 0x40);
	assert_int_equal(packet.psn, 0xf42a56);
	assert_int_equal(packet.address, 0x5603a2b54000);
	assert_int_equal(packet.rkey, 0x7310f801);
	assert_int_equal(packet.swap_or_add, 1);

	packet = round_trip(ATOMIC_ACK);
	assert_int_equal(packet.syndrome, ROCE_ACK);
	assert_int_equal(packet.msn, 1);
	assert_int_equal(packet.original, 0x958cf50e39cc2c87);

	packet = round_trip(DATAGRAM);
	assert_int_equal(packet.qkey, 0x11111111);
	assert_int_equal(packet.source_qpn, 0x13);
	assert_int_equal(packet.length, 5);
}

/* Solving for the identification leaves 16 bits of check, which still see any one wrong bit. */
static void identification_is_found_and_damage_is_not(void **state)
{
	static uint8_t bytes[ROCE_MAX_PACKET];
	unsigned seed = 1;

	(void)state;
	for (uint32_t length = 1; length <= ROCE_MAX_PAYLOAD; length++) {
		const struct roce_packet packet = { .opcode = ROCE_SEND_ONLY, .length = length };
		const struct roce_envelope sent = { .identification = rand_r(&seed) };
		const size_t size = roce_packet_size(&packet);
		uint8_t *payload = roce_encode(bytes, &packet);
		struct roce_envelope guess = { .identification = rand_r(&seed) };

		payload[length - 1] = rand_r(&seed);
		roce_seal(bytes, size, &sent);
		assert_true(roce_verify(bytes, size, &guess));
		assert_int_equal(guess.identification, sent.identification);
		payload[rand_r(&seed) % length] ^= 1 << rand_r(&seed) % 8;
		assert_false(roce_verify(bytes, size, &guess));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(packets_of_rxe),
		cmocka_unit_test(identification_is_found_and_damage_is_not),
	};

	return crc_load() || cmocka_run_group_tests(tests, NULL, NULL);
}
