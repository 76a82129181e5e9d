// SPDX-License-Identifier: MIT
/*
 * What the wrong programs have in common: two QPs in one process, and the few calls that they make.
 * Each program is a function that makes its mistake if `wrong`, and is otherwise the corrected
 * twin. Both end with status 0, unless the device did something other than they expect,
 * or with LOST if the mistake has had its consequence.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Ends the process with status 1 unless the condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : unexpected(__FILE__, __LINE__, #condition))
_Noreturn void unexpected(const char *file, int line, const char *condition);

/* If it holds, the program goes on, and then ends with LOST. */
void lost_if(bool condition);
bool is_strict(void);

/* A store that no sanitizer sees. */
void poke(uint8_t *byte, uint8_t value);

enum {
	LOST = 5,
	DEPTH = 8,
	MESSAGE = 64,
	BUFFER_SIZE = 16384,
	INBOX = BUFFER_SIZE / 2, /* where in the buffer messages arrive */
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		      IBV_ACCESS_REMOTE_ATOMIC,
};

struct program {
	const char *rule; /* NULL for one that shows behaviour, and has no finding */
	const char *name;
	void (*run)(bool wrong);
	const char *needs; /* words that run.py knows, or NULL */
};

/* Each ends with a program without a name. */
extern const struct program peer_programs[], request_programs[], memory_programs[],
	event_programs[], connection_programs[], race_programs[], luck_programs[], loan_programs[],
	lifetime_programs[], parameter_programs[], privilege_programs[], query_programs[];

/* All of the rig. A program may change these between the steps below. */
extern struct ibv_context *context;
extern struct ibv_pd *pd;
extern struct ibv_comp_channel *channel;
extern struct ibv_cq *send_cq, *receive_cq; /* only the second has the channel */
extern struct ibv_qp *sender, *receiver;
extern struct ibv_mr *mr;
extern uint8_t *buffer;

/* Makes it all, and leaves the QPs in INIT. */
void rig_open(enum ibv_qp_type type);
struct ibv_qp *rig_qp(enum ibv_qp_type type, struct ibv_cq *sends, struct ibv_cq *receives);

/* A UD QP on the rig's CQs, in RESET. The second moves it to INIT, and returns an errno. */
struct ibv_qp *datagram_qp(void);
int set_qkey(struct ibv_qp *qp, uint32_t qkey);

/* The attributes of a good connection to that QP, with short timeouts. */
struct ibv_qp_attr path_to(uint32_t qp_number);
#define RTR_MASK                                                                        \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
void connect_with(struct ibv_qp *qp, struct ibv_qp_attr attr);
void connect_both(void);

/* rig_open() for RC, and connect_both(). */
void rig_start(void);

/* Destroys whatever of the rig is not NULL. */
void rig_close(void);

/* Fields left 0 mean a signalled send of MESSAGE bytes from the start of the rig's region. */
struct request {
	const struct ibv_mr *from;
	uint32_t offset, length;
	bool unsignalled, is_inline, fence;
	/* With an rkey it is a write, unless it has an opcode. An atomic adds 0. */
	enum ibv_wr_opcode opcode;
	uint32_t rkey;
	const void *to;
};

/* Returns what ibv_post_send() on the sender does. */
int post_request(struct request request);
#define POST(...) post_request((struct request){ __VA_ARGS__ })

/* Into the inbox. */
int post_receive(uint32_t length);

struct ibv_wc next_completion(struct ibv_cq *cq);
/* The same without sleeping. */
struct ibv_wc spin_for_completion(struct ibv_cq *cq);

/* The status of the sender's next completion. */
enum ibv_wc_status outcome(void);

/* Whether a finding of the rule is in the report. */
bool has_finding(const char *rule);
void await_finding(const char *rule);

/* A second process, and a socket to it. */
struct child {
	int pid, socket;
};

/* Before the device is opened. The child is on host 2. */
struct child child_start(void (*run)(int socket, bool wrong), bool wrong);
void child_finish(struct child child);
uint64_t swap_numbers(int socket, uint64_t number);

/* Connects a QP to the one that the other end of the socket connects. */
void connect_across(struct ibv_qp *qp, int socket);
