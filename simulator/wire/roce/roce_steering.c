// SPDX-License-Identifier: MIT
/*
 * A classic BPF program, which takes no privileges, turns a packet's QP number into the place of
 * its owner's socket, and does the same for a CM message's addressee. A process passes on what
 * should not have come to it, but that takes time, and a stopped one would keep it.
 */
#include "simulator/wire/roce/roce_steering.h"

#include <linux/filter.h>
#include <stddef.h>
#include <sys/socket.h>

#include "simulator/fabric/process.h"
#include "simulator/wire/crc.h"

enum {
	/* Two programs must fit in net.core.optmem_max, which is 20 KiB before Linux 6.8. */
	MAX_INSTRUCTIONS = 400,
	MAX_MAD_INSTRUCTIONS = 160, /* of those, and few enough for a conditional jump */
	QPN_OFFSET = 4,
	MANAGEMENT_QPN = 1,
	/* In a CM message, from the start of its BTH */
	ATTRIBUTE_OFFSET = 36,
	SIDR_REP_ID_OFFSET = 44,
	REMOTE_ID_OFFSET = 48,
	SERVICE_PORT_OFFSET = 58,
	ATTRIBUTE_REQ = 0x10,
	ATTRIBUTE_SIDR_REQ = 0x17,
	ATTRIBUTE_SIDR_REP = 0x18,
};

/* Any place past the last makes Linux choose by the packet's addresses. */
#define ANYWHERE UINT32_MAX

struct program {
	struct sock_filter code[MAX_INSTRUCTIONS];
	unsigned short length;
};

static void emit(struct program *program, uint16_t code, uint32_t value, uint8_t if_true,
		 uint8_t if_false)
{
	program->code[program->length++] = (struct sock_filter){ code, if_true, if_false, value };
}

static uint32_t place_of(process_id process)
{
	return process && process_is_alive(process) ? process_slot(process)->wire_place - 1U
						    : ANYWHERE;
}

unsigned int steering_count(unsigned int host)
{
	unsigned int count = 0;

	for (uint32_t slot = 0; slot < fabric->process_count; slot++) {
		const struct fabric_process *process = fabric_process_at(slot);

		count += process->host == host && place_of(process->id) != ANYWHERE;
	}
	return count;
}

/* One comparison for each run of blocks. Those that nobody has go with the run before them. */
static void emit_blocks(struct program *program, const struct fabric_adapter *adapter)
{
	uint32_t current = ANYWHERE;

	for (uint32_t block = 0; block < QPN_BLOCKS; block++) {
		const uint32_t place = place_of(adapter->qpn_blocks[block] >> 32);

		if (place == ANYWHERE || place == current)
			continue;
		if (program->length + 3 > MAX_INSTRUCTIONS)
			break;
		emit(program, BPF_JMP | BPF_JGE | BPF_K, block * QPN_BLOCK, 1, 0);
		emit(program, BPF_RET | BPF_K, current, 0, 0);
		current = place;
	}
	emit(program, BPF_RET | BPF_K, current, 0, 0);
}

static void emit_choice(struct program *program, uint32_t value, uint32_t place, unsigned int limit)
{
	if (place == ANYWHERE || program->length + 2U > limit)
		return;
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1);
	emit(program, BPF_RET | BPF_K, place, 0, 0);
}

static uint32_t place_on_host(uint32_t slot, unsigned int host)
{
	const struct fabric_process *process = fabric_process_at(slot);

	return process->host == host ? place_of(process->id) : ANYWHERE;
}

/* Ends the code that only runs if the jump at this index has found its value. */
static void end_branch(struct program *program, unsigned int jump)
{
	emit(program, BPF_RET | BPF_K, ANYWHERE, 0, 0);
	program->code[jump].jf = program->length - jump - 1;
}

/* A request goes by its listener's port, and the rest by the slot in their communication id. */
static void emit_mads(struct program *program, unsigned int host)
{
	const unsigned int is_mad = program->length;
	unsigned int is_request;

	emit(program, BPF_JMP | BPF_JEQ | BPF_K, MANAGEMENT_QPN, 0, 0);
	emit(program, BPF_LD | BPF_H | BPF_ABS, ATTRIBUTE_OFFSET, 0, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, ATTRIBUTE_REQ, 1, 0);
	is_request = program->length;
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, ATTRIBUTE_SIDR_REQ, 0, 0);
	emit(program, BPF_LD | BPF_H | BPF_ABS, SERVICE_PORT_OFFSET, 0, 0);
	for (uint32_t slot = 0; slot < fabric->process_count; slot++) {
		for (unsigned int i = 0; i < WIRE_LISTENERS; i++) {
			const uint16_t port = fabric_process_at(slot)->wire_listeners[i];

			if (port)
				emit_choice(program, port, place_on_host(slot, host),
					    MAX_MAD_INSTRUCTIONS / 2);
		}
	}
	end_branch(program, is_request);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, ATTRIBUTE_SIDR_REP, 0, 2);
	emit(program, BPF_LD | BPF_W | BPF_ABS, SIDR_REP_ID_OFFSET, 0, 0);
	emit(program, BPF_JMP | BPF_JA, 1, 0, 0);
	emit(program, BPF_LD | BPF_W | BPF_ABS, REMOTE_ID_OFFSET, 0, 0);
	emit(program, BPF_ALU | BPF_RSH | BPF_K, COMMUNICATION_ID_SLOT_SHIFT, 0, 0);
	for (uint32_t slot = 0; slot < fabric->process_count; slot++)
		emit_choice(program, slot, place_on_host(slot, host), MAX_MAD_INSTRUCTIONS);
	end_branch(program, is_mad);
}

/* Returns the program's checksum. */
static uint32_t compile(struct program *program, const struct fabric_port *port)
{
	program->length = 0;
	emit(program, BPF_LD | BPF_B | BPF_ABS, offsetof(struct roll_call, opcode), 0, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, ROCE_ROLL_CALL, 0, 2);
	emit(program, BPF_LD | BPF_H | BPF_ABS, offsetof(struct roll_call, place), 0, 0);
	emit(program, BPF_RET | BPF_A, 0, 0, 0);
	emit(program, BPF_LD | BPF_W | BPF_ABS, QPN_OFFSET, 0, 0);
	emit(program, BPF_ALU | BPF_AND | BPF_K, QPN_BLOCKS * QPN_BLOCK - 1, 0, 0);
	emit_mads(program, port->host);
	emit_blocks(program, port_adapter(port));
	return crc_32(0, program->code, program->length * sizeof(program->code[0]));
}

/* With no lock an older program may replace a newer, so each installer looks again afterwards. */
void steering_install(int fd, const struct fabric_port *port)
{
	struct fabric_host *host = fabric_host(port->host);
	uint32_t installed = host->wire_program, checksum;
	struct program program;

	while ((checksum = compile(&program, port)) != installed) {
		const struct sock_fprog filter = { .len = program.length, .filter = program.code };

		if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &filter, sizeof(filter)))
			return;
		host->wire_program = installed = checksum;
	}
}
