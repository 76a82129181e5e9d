// SPDX-License-Identifier: MIT
// Sends and receives RoCEv2 packets on a UDP socket.
#include "fuzz/roce_peer.h"

#include <sys/socket.h>

#include "simulator/wire/crc.h"

enum {
	EDITED_BYTES = 64 /* all the headers, and a little more */
};

static int udp;

void roce_peer_setup(void)
{
	CHECK(!crc_load());
	udp = hostile_socket(SOCK_DGRAM, ROCE_UDP_PORT);
}

/* The simulator receives into a large buffer, where ASan would not see a read past the packet. */
static void parse_exactly(const uint8_t *bytes, size_t size, struct roce_envelope envelope)
{
	uint8_t *copy = malloc(size);
	struct roce_packet packet;

	CHECK(copy);
	memcpy(copy, bytes, size);
	if (roce_parse(copy, size, &packet)) {
		CHECK(roce_packet_size(&packet) == size && packet.length <= ROCE_MAX_PAYLOAD);
		CHECK(!packet.length ||
		      packet.payload + packet.length <= copy + size - ROCE_ICRC_BYTES);
		roce_verify(copy, size, &envelope);
	}
	free(copy);
}

void roce_peer_send(struct input *in, const struct roce_packet *packet, struct in_addr destination)
{
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(ROCE_UDP_PORT),
					     .sin_addr = destination };
	const struct roce_envelope envelope = { .source = address_of(HOSTILE, 0).sin_addr,
						.destination = destination,
						.source_port = htons(ROCE_UDP_PORT) };
	uint8_t bytes[ROCE_MAX_PACKET + 64] = { 0 }, *payload = roce_encode(bytes, packet);
	size_t size = roce_packet_size(packet);
	bool sealed = true;

	if (packet->length)
		memcpy(payload, packet->payload, packet->length);
	if (take_rarely(in)) {
		take_edits(in, bytes, EDITED_BYTES);
		if (take_bool(in))
			size = 1 + take_number(in) % sizeof(bytes);
		sealed = size >= ROCE_BTH_BYTES + ROCE_ICRC_BYTES && !take_rarely(in);
	}
	if (sealed)
		roce_seal(bytes, size, &envelope);
	parse_exactly(bytes, size, envelope);
	CHECK(sendto(udp, bytes, size, 0, (const struct sockaddr *)&address, sizeof(address)) > 0);
	await_simulator();
}

bool roce_peer_receive(struct roce_packet *packet)
{
	static uint8_t bytes[ROCE_MAX_PACKET + 1];
	struct sockaddr_in source = { 0 };
	const ssize_t size = recvfrom(udp, bytes, sizeof(bytes), 0, (struct sockaddr *)&source,
				      &(socklen_t){ sizeof(source) });
	struct roce_envelope envelope = { .source = source.sin_addr,
					  .destination = address_of(HOSTILE, 0).sin_addr,
					  .source_port = source.sin_port };

	if (size < 0)
		return false;
	CHECK(roce_parse(bytes, size, packet) && roce_verify(bytes, size, &envelope));
	wire_check_output(bytes, size);
	return true;
}
