// SPDX-License-Identifier: MIT
// Fuzzes an iWARP connection's bytes, in both roles: MPA's request or reply, and then FPDUs. Each
// starts out as one that the stream could take, and may be edited and delivered in pieces.
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/program.h"
#include "simulator/wire/crc.h"
#include "simulator/wire/ddp.h"

enum {
	MAX_PAYLOAD = 1024,
	EDITED_BYTES = DDP_MAX_HEADERS + MPA_CRC_BYTES,
};

static struct adapter *adapter;
static int listener;

static struct session {
	struct program program;
	int socket;
	uint32_t sends, send_offset, reads; /* of ours so far */
	struct rdmap_read asked;	    /* what is left of the simulator's latest read */
	bool started;			    /* its request or reply has come */
	size_t heard;			    /* bytes of a frame that is not whole yet */
} session;

/* The simulator receives into a large buffer, where ASan would not see a read past the frame. */
static void decode_exactly(const uint8_t *bytes, size_t size, bool is_reply)
{
	uint8_t *copy = malloc(size);
	const char *cause;

	CHECK(copy);
	memcpy(copy, bytes, size);
	mpa_start_decode(copy, size, &(struct mpa_start){ .is_reply = is_reply }, &cause);
	if (size >= MPA_LENGTH_BYTES && size == mpa_fpdu_size(copy)) {
		struct ddp_segment segment;

		if (ddp_decode(copy, &segment) == NO_TERMINATE && segment.length)
			CHECK(segment.payload + segment.length <= copy + size - MPA_CRC_BYTES);
	}
	free(copy);
}

static void transmit(struct input *in, const uint8_t *bytes, size_t size)
{
	while (size) {
		const size_t part = take_rarely(in) ? 1 + take_below(in, size) : size;

		send(session.socket, bytes, part, MSG_NOSIGNAL);
		await_simulator();
		bytes += part;
		size -= part;
	}
}

static void send_start(struct input *in, bool is_reply)
{
	static const uint8_t zeros[MPA_MAX_PRIVATE_DATA];
	struct mpa_start start = { .is_reply = is_reply, .ird = 2, .ord = 2, .data = zeros };
	uint8_t frame[MPA_MAX_START];
	size_t size;

	start.enhanced = take_bool(in);
	start.revision = 1 + start.enhanced;
	start.rtr = start.enhanced && !is_reply ? take_below(in, 8) : 0;
	start.peer_to_peer = start.rtr;
	start.data_length = take_number(in) % (MPA_MAX_PRIVATE_DATA - 3);
	size = mpa_start_encode(frame, &start);
	if (take_rarely(in))
		take_edits(in, frame, MIN(size, MPA_START_HEADER + 4));
	decode_exactly(frame, size, is_reply);
	transmit(in, frame, take_rarely(in) ? take_below(in, size) : size);
}

static struct ddp_segment take_segment(struct input *in)
{
	const struct remote_buffer buffer = take_remote_buffer(in, &session.program.side);
	struct ddp_segment segment = { .opcode = take_below(in, RDMAP_TERMINATE + 1),
				       .stag = buffer.key,
				       .offset = buffer.address,
				       .msn = 1 };

	segment.last = !take_rarely(in);
	segment.length = take_number(in) % MAX_PAYLOAD;
	if (rdmap_is_send(segment.opcode)) {
		segment.msn = session.sends + 1;
		segment.offset = session.send_offset;
		session.sends += segment.last;
		session.send_offset = segment.last ? 0 : session.send_offset + segment.length;
	} else if (segment.opcode == RDMAP_READ_RESPONSE) {
		segment.stag = session.asked.sink.stag;
		segment.offset = session.asked.sink.offset;
		segment.length = segment.last ? session.asked.length
					      : MIN(session.asked.length, segment.length);
		session.asked.sink.offset += segment.length;
		session.asked.length -= segment.length;
	} else if (segment.opcode == RDMAP_READ_REQUEST) {
		segment.msn = ++session.reads;
		segment.read = (struct rdmap_read){ .source = { buffer.key, buffer.address },
						    .length = segment.length };
		segment.offset = segment.length = 0;
	} else if (segment.opcode == RDMAP_TERMINATE) {
		segment.cause = take_below(in, NO_TERMINATE);
		segment.offset = segment.length = 0;
	}
	return segment;
}

/* Several in one piece reach the limit on reads, which are otherwise answered one by one. */
static void send_fpdus(struct input *in)
{
	static uint8_t bytes[4 * MPA_MAX_FPDU];
	uint8_t *end = bytes;

	for (uint32_t count = take_rarely(in) ? 4 : 1; count; count--) {
		const struct ddp_segment segment = take_segment(in);
		uint8_t *fpdu = end;

		memset(ddp_encode(fpdu, &segment), 0, segment.length + EDITED_BYTES);
		if (take_rarely(in)) {
			take_edits(in, fpdu, EDITED_BYTES);
			/* What an earlier input left there must not count. */
			memset(fpdu + EDITED_BYTES, 0,
			       MAX(mpa_fpdu_size(fpdu), EDITED_BYTES) - EDITED_BYTES);
		}
		end += mpa_seal(fpdu);
		end[-1] ^= take_byte(in) == UINT8_MAX;
		decode_exactly(fpdu, end - fpdu, false);
	}
	transmit(in, bytes, end - bytes);
}

/* Returns the size of the frame, or 0 if it is not whole. All that the simulator sends is sound. */
static size_t check_frame(const uint8_t *bytes, size_t size)
{
	struct ddp_segment segment;

	if (!session.started) {
		size_t length;

		if (size < MPA_START_HEADER)
			return 0;
		length = MPA_START_HEADER +
			 (bytes[MPA_START_HEADER - 2] << 8 | bytes[MPA_START_HEADER - 1]);
		CHECK(!memcmp(bytes, "MPA ID Re", 9) && length <= MPA_MAX_START);
		session.started = size >= length;
		return session.started ? length : 0;
	}
	if (size < MPA_LENGTH_BYTES || size < mpa_fpdu_size(bytes))
		return 0;
	CHECK(ddp_decode(bytes, &segment) == NO_TERMINATE);
	if (segment.opcode == RDMAP_READ_REQUEST)
		session.asked = segment.read;
	wire_check_output(bytes, mpa_fpdu_size(bytes));
	return mpa_fpdu_size(bytes);
}

static void listen_to_stream(void)
{
	static uint8_t bytes[MPA_MAX_FPDU];
	ssize_t got;

	while ((got = recv(session.socket, bytes + session.heard, sizeof(bytes) - session.heard,
			   MSG_DONTWAIT)) > 0) {
		session.heard += got;
		for (size_t used; (used = check_frame(bytes, session.heard));) {
			session.heard -= used;
			memmove(bytes, bytes + used, session.heard);
		}
	}
}

/* A reset leaves no port in TIME_WAIT. */
static void hang_up(void)
{
	const struct linger at_once = { .l_onoff = 1 };

	setsockopt(session.socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
	close(session.socket);
	session.socket = -1;
	await_simulator();
}

static void open_connection(struct input *in)
{
	const struct sockaddr_in address = address_of(SIMULATED, SERVICE_PORT);
	const bool is_passive = take_bool(in);

	session.started = false;
	session.heard = 0;
	if (is_passive) {
		if (take_bool(in))
			program_connect(&session.program, take_rarely(in) ? ABSENT : HOSTILE, in);
		/* Otherwise this finds the second try, if the simulator has made one. */
		session.socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	} else {
		session.socket = hostile_socket(SOCK_STREAM, 0);
		CHECK(!connect(session.socket, (const struct sockaddr *)&address,
			       sizeof(address)) ||
		      errno == EINPROGRESS);
	}
	setsockopt(session.socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	send_start(in, is_passive);
	if (!take_rarely(in))
		program_take_events(&session.program, in);
}

static void step(struct input *in)
{
	const uint32_t action = take_below(in, 20);

	if (action < 9) {
		send_fpdus(in);
	} else if (action < 16) {
		wire_use_qp(&session.program.ledger, in);
	} else if (action == 16) {
		program_take_events(&session.program, in);
	} else if (action == 17) {
		program_hang_up(&session.program, in);
	} else if (action == 18) {
		shutdown(session.socket, SHUT_WR);
		await_simulator();
	} else {
		hang_up();
		open_connection(in);
	}
	listen_to_stream();
}

void fuzz_setup(char *const *argv)
{
	adapter = wire_setup(argv, CXGB3);
	listener = hostile_socket(SOCK_STREAM, SERVICE_PORT);
	CHECK(!crc_load() && !listen(listener, SOMAXCONN));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input in = { data, size };

	session = (struct session){ 0 };
	program_start(&session.program, adapter, false, &in);
	open_connection(&in);
	for (int i = 0; i < MAX_WIRE_STEPS && in.size; i++)
		step(&in);
	program_stop(&session.program);
	do
		hang_up();
	while ((session.socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0);
	wire_check_aftermath(adapter);
	return 0;
}
