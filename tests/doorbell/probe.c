// SPDX-License-Identifier: MIT
// Each kind of register store as a function of its own, for cross.sh to disassemble.
#include "doorbell/blueflame.h"

void probe_ring32(struct doorbell_page *page, uint32_t value);
void probe_ring64(struct doorbell_page *page, __be32 first, __be32 second);
void probe_copy(uint8_t *reg, const uint8_t *wqe);

void probe_ring32(struct doorbell_page *page, uint32_t value)
{
	doorbell_ring32(page, 0, value);
}

void probe_ring64(struct doorbell_page *page, __be32 first, __be32 second)
{
	doorbell_ring64(page, 0, first, second);
}

void probe_copy(uint8_t *reg, const uint8_t *wqe)
{
	blueflame_copy(reg, wqe, BLUEFLAME_BLOCK);
}
