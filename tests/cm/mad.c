// SPDX-License-Identifier: MIT
/* Fields of the CM's MADs that two ends of ours would agree on even if they were wrong. */
#include "simulator/kernel/cm/link/mad.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum {
	REP_LOCAL_QPN = 24 + 12,
	REP_LOCAL_EECN = 24 + 16,
	REQ_ACK_TIMEOUT = 24 + 95,
};

static const uint8_t qpn[] = { 0x12, 0x34, 0x56 }, none[sizeof(qpn)];

static struct mad encode_reply(uint8_t bytes[MAD_BYTES], enum ibv_qp_type type)
{
	struct mad mad = {
		.message = { .type = MESSAGE_REP, .offer.qpn = 0x123456, .request.qp_type = type }
	};

	mad_encode(bytes, &mad);
	assert_true(mad_decode(bytes, &mad));
	return mad;
}

static void rc_reply_has_its_qp_in_the_qpn(void **state)
{
	uint8_t bytes[MAD_BYTES];

	(void)state;
	assert_int_equal(encode_reply(bytes, IBV_QPT_RC).message.offer.qpn, 0x123456);
	assert_memory_equal(bytes + REP_LOCAL_QPN, qpn, sizeof(qpn));
	assert_memory_equal(bytes + REP_LOCAL_EECN, none, sizeof(none));
}

static void xrc_reply_has_its_qp_in_the_eecn(void **state)
{
	uint8_t bytes[MAD_BYTES];

	(void)state;
	assert_int_equal(encode_reply(bytes, IBV_QPT_XRC_RECV).eecn, 0x123456);
	assert_memory_equal(bytes + REP_LOCAL_QPN, none, sizeof(none));
	assert_memory_equal(bytes + REP_LOCAL_EECN, qpn, sizeof(qpn));
}

static void ack_timeout_stops_at_its_largest_value(void **state)
{
	uint8_t bytes[MAD_BYTES];

	(void)state;
	mad_encode(bytes, &(struct mad){ .message = { .type = MESSAGE_REQ,
						      .request.path.packet_life_time = 40 } });
	assert_int_equal(bytes[REQ_ACK_TIMEOUT] >> 3, 31);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rc_reply_has_its_qp_in_the_qpn),
		cmocka_unit_test(xrc_reply_has_its_qp_in_the_eecn),
		cmocka_unit_test(ack_timeout_stops_at_its_largest_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
