// SPDX-License-Identifier: MIT
/*
 * What the files of the InfiniHost models share. A WQE's opcode and size are in a doorbell, or in
 * the link of the slot before it, which a later post may erase. So each doorbell copies them to a
 * table by slot: struct mthca_send_note for sends, and on Tavor a size in units for receives.
 */
#pragma once

#include "kernel-abi/mthca.h"
#include "simulator/hca/mellanox.h"

enum {
	MTHCA_QP_TABLE = 65536,
	MTHCA_MAX_SGE = 59,
};

struct mthca_send_note {
	uint8_t opcode;
	uint8_t units;
	bool fence;
	bool chained; /* Tavor: announced by the same doorbell as the WQE before it */
};

/* What a Tavor keeps in place of a consumer record. */
struct tavor_cq {
	_Atomic uint32_t consumed; /* releases the entries that the provider has handed back */
	/* From the count of CQEs to their place, which a resize keeps only modulo the old size.
	 * Guarded by the CQ's lock. */
	alignas(CACHE_LINE) uint32_t skew;
};

extern const struct driver_ops mthca_driver;
extern const struct register_ops mthca_registers;

static inline bool is_tavor(unsigned int model)
{
	return model == HCA_MTHCA_TAVOR;
}

static inline uint32_t mthca_next_slot(uint32_t slot, uint32_t slots)
{
	return slot + 1 == slots ? 0 : slot + 1;
}

bool mthca_read_send(const struct qp *qp, uint32_t n, struct send_request *request);
uint32_t mthca_receives_waiting(const struct space *space, const struct receive_queue *queue,
				uint32_t taken);
void mthca_read_receive(const struct space *space, const struct receive_queue *queue, uint32_t slot,
			struct receive_request *request);

uint32_t mthca_cqes_pending(const struct space *space, const struct cq_state *cq);
void mthca_write_cqe(const struct space *space, const struct cq_state *cq,
		     const struct completion *completion);
bool mthca_cqe_written(const struct space *space, const struct cq_state *cq);
