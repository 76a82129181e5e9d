// SPDX-License-Identifier: MIT
/*
 * A classic BPF program, which takes no privileges, turns a packet's QP number into the place of
 * its owner's socket. It only saves time: a process passes on what should not have come to it.
 */
#include "simulator/wire/roce_steering.h"

#include <linux/filter.h>
#include <stddef.h>
#include <sys/socket.h>

#include "simulator/fabric/process.h"
#include "simulator/wire/crc.h"

enum {
	/* Two programs must fit in net.core.optmem_max, which is 20 KiB before Linux 6.8. */
	MAX_INSTRUCTIONS = 400,
	QPN_OFFSET = 4,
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
