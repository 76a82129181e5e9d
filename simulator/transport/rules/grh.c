// SPDX-License-Identifier: MIT
/* The 40 bytes that precede a datagram of the local link in its receive buffer. */
#include "simulator/transport/packets/infiniband.h"
#include "simulator/wire/network.h"

static_assert(sizeof(struct ibv_grh) == GRH_BYTES, "GRH");

void grh_build(uint8_t bytes[GRH_BYTES], const struct fabric_port *source,
	       const struct ibv_ah_attr *path, const struct message *message)
{
	/* A datagram has been held to its MTU, so any that is as large gives the same packet. */
	const struct packet_sender sender = { .service = ROCE_UD, .mtu = IBV_MTU_4096 };
	const struct roce_packet packet =
		request_packet(&sender, message->header, message->length, message->psn, 0);
	const struct network_path network = network_path_of(source, message->source_qpn, path);

	network_grh(bytes, &network, roce_packet_size(&packet));
}
