// SPDX-License-Identifier: MIT
/* The packets that both links build, against numbers from the specifications. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "simulator/transport/packets/infiniband.h"
#include "simulator/transport/packets/rdmap.h"

static const struct packet_sender sender = { .service = ROCE_RC, .mtu = IBV_MTU_256 };

/* Each is of 513 bytes, asks for a solicited event, and starts at the last PSN there is. */
static void requests_are_cut_and_flagged(void **state)
{
	static const struct {
		struct request_header header;
		uint8_t opcodes[3];
		bool solicits;
	} cases[] = {
		{ { .operation = OP_SEND }, { 0x00, 0x01, 0x02 }, true },
		{ { .operation = OP_SEND, .has_immediate = true }, { 0x00, 0x01, 0x03 }, true },
		{ { .operation = OP_SEND, .has_invalidate = true }, { 0x00, 0x01, 0x16 }, true },
		{ { .operation = OP_WRITE }, { 0x06, 0x07, 0x08 }, false },
		{ { .operation = OP_WRITE, .has_immediate = true }, { 0x06, 0x07, 0x09 }, true },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct request_header header = cases[i].header;

		header.solicited = true;
		for (uint32_t n = 0; n < 3; n++) {
			const struct roce_packet packet =
				request_packet(&sender, &header, 513, 0xffffff, n);

			assert_int_equal(packet.opcode, cases[i].opcodes[n]);
			assert_int_equal(packet.psn, n ? n - 1 : 0xffffff);
			assert_int_equal(packet.length, n == 2 ? 1 : 256);
			assert_int_equal(packet.solicited, n == 2 && cases[i].solicits);
			assert_int_equal(packet.ack_request, n == 2);
		}
	}
}

static void read_is_resumed_where_it_broke_off(void **state)
{
	const struct request_header header = { .operation = OP_READ,
					       .solicited = true,
					       .remote_address = 1000 };
	const struct roce_packet packet = request_packet(&sender, &header, 513, 7, 1);

	(void)state;
	assert_int_equal(packet.opcode, 0x0c);
	assert_int_equal(packet.psn, 8);
	assert_int_equal(packet.address, 1256);
	assert_int_equal(packet.dma_length, 257);
	assert_int_equal(packet.length, 0);
	assert_false(packet.solicited);
}

static void verdicts_have_their_syndromes(void **state)
{
	static const struct {
		enum verdict verdict;
		uint8_t syndrome;
	} cases[] = {
		{ NO_RECEIVE, 0x2c },	    { OUT_OF_SEQUENCE, 0x60 },	{ INVALID_REQUEST, 0x61 },
		{ ACCESS_VIOLATION, 0x62 }, { OPERATION_FAILED, 0x63 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct reply reply = { .verdict = cases[i].verdict, .rnr_timer = 12 };

		assert_int_equal(nak_packet(&sender, 0, &reply).syndrome, cases[i].syndrome);
		assert_int_equal(syndrome_verdict(cases[i].syndrome), cases[i].verdict);
	}
	assert_int_equal(syndrome_verdict(ack_packet(&sender, 0).syndrome), ACCEPTED);
	assert_int_equal(syndrome_verdict(0x40), UNANSWERED);
	assert_int_equal(syndrome_verdict(0x65), UNANSWERED);
}

static uint32_t fpdu_size(struct ddp_segment segment)
{
	uint8_t headers[DDP_MAX_HEADERS];

	ddp_encode(headers, &segment);
	return mpa_fpdu_size(headers);
}

static void full_fpdus_are_the_largest_that_fit(void **state)
{
	const struct send_request send = { .header.operation = OP_SEND };
	const struct send_request write = { .header.operation = OP_WRITE };
	const struct rdmap_read read = { .length = 100000 };

	(void)state;
	for (uint32_t mss = 136; mss <= DDP_PAYLOAD; mss++) {
		assert_int_equal(fpdu_size(request_segment(&send, read.length, 1, 0, mss)),
				 mss - mss % 4);
		assert_int_equal(fpdu_size(request_segment(&write, read.length, 1, 0, mss)),
				 mss - mss % 4);
		assert_int_equal(fpdu_size(read_response_segment(&read, mss)), mss - mss % 4);
	}
	/* A peer cannot make a segment carry nothing, or more than a buffer has room for. */
	assert_int_equal(fpdu_size(read_response_segment(&read, 1)), 136);
	assert_int_equal(read_response_segment(&read, 65495).length, DDP_PAYLOAD);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(requests_are_cut_and_flagged),
		cmocka_unit_test(read_is_resumed_where_it_broke_off),
		cmocka_unit_test(verdicts_have_their_syndromes),
		cmocka_unit_test(full_fpdus_are_the_largest_that_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
