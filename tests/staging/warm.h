// SPDX-License-Identifier: MIT
/* Brings a link to where its next requests are left in flight. */
#pragma once

#include "tests/support/harness.h"

/* Both ends call it. With spins, the passive end then counts as polling, until it shows otherwise.
 */
struct link *warm_up(struct link *link, bool spins);

/* Polls without a pause, as the programs do for which messages are staged. */
struct ibv_wc spin_for_wc(struct ibv_cq *cq);

/* Polls a CQ that stays empty, without a pause, until the bytes have come. */
void spin_for_pattern(struct ibv_cq *cq, const uint8_t *bytes, size_t length, uint32_t seed);

#define APART(function, ...) \
	SCENARIO(2, function, "(" #__VA_ARGS__ ")", .apart = LAYOUT_HOSTS, __VA_ARGS__)
