// SPDX-License-Identifier: MIT
/* The table of expected differences between models and providers, and what a device advertises. */
#include <fnmatch.h>

#include "tests/support/internal.h"

/*
 * A row names a feature that the real adapter lacks, or a defect of rdma-core's provider. A fault
 * of softhca's never belongs here. The query suite checks that each device advertises exactly what
 * its rows leave, so a feature that goes missing is a failure and not a skip.
 */
static const struct difference {
	const char *model, *provider; /* patterns */
	trait_set lacks;
	const char *reason;
} differences[] = {
	{ "*-roce", "*", TRAIT_LIDS, "Ethernet has no LIDs" },
	{ "*-roce", "*", TRAIT_PATH_MIGRATION, "Linux has alternate paths only on InfiniBand" },
	{ "mlx4*", "*", TRAIT_EMPTY_READ_ENTRY, "a ConnectX takes an empty entry for inline data" },
	{ "mlx[45]", "*", TRAIT_RAW_PACKET | TRAIT_ROCE, "InfiniBand carries no Ethernet frames" },
	{ "mthca*", "*", TRAIT_RAW_PACKET | TRAIT_ROCE, "InfiniBand carries no Ethernet frames" },

	{ "mthca*", "*", TRAIT_XRC | TRAIT_WINDOWS | TRAIT_TIMESTAMPS,
	  "InfiniHost has no XRC, windows or timestamps" },
	{ "mthca*", "*", TRAIT_EXTENDED_CQ | TRAIT_EXTENDED_POST | TRAIT_REREGISTER | TRAIT_DOMAINS,
	  "InfiniHost predates the extended verbs" },
	{ "mthca*", "*", TRAIT_BLOCK_OWN_MULTICAST, "InfiniHost always loops multicast back" },

	{ "cxgb3", "*",
	  TRAIT_IB_TRANSPORT | TRAIT_UC | TRAIT_UD | TRAIT_IMMEDIATE | TRAIT_ATOMICS |
		  TRAIT_MULTICAST | TRAIT_LIDS | TRAIT_XRC | TRAIT_PATH_MIGRATION |
		  TRAIT_RAW_PACKET | TRAIT_ROCE,
	  "iWARP has only connected sends, writes and reads, over TCP" },
	{ "cxgb3", "*", TRAIT_LOOPBACK, "the T3 cannot reach its own host" },
	{ "cxgb3", "*",
	  TRAIT_SRQ | TRAIT_WINDOWS | TRAIT_TIMESTAMPS | TRAIT_QUERY_QP | TRAIT_RESIZE_CQ,
	  "the T3 has no SRQs, windows, timestamps, QP query or CQ resize" },
	{ "cxgb3", "*", TRAIT_EXTENDED_CQ | TRAIT_EXTENDED_POST | TRAIT_REREGISTER | TRAIT_DOMAINS,
	  "the T3 predates the extended verbs" },
	{ "cxgb3", "*", TRAIT_CQ_OVERRUN, "the T3 overwrites a full CQ without an event" },
	{ "cxgb3", "*", TRAIT_LATE_FLUSH, "the T3 refuses posts once a QP is in error" },

	{ "*", "stock", TRAIT_PROVIDER_FINDINGS,
	  "what a stock provider refuses never reaches the simulator" },
	{ "*", "stock", TRAIT_POST_CHECKS_STATE, "a stock provider does not check the QP's state" },
	{ "mlx4*", "stock", TRAIT_SRQ_POST_ERRNO, "stock defect: a refused SRQ post gives -1" },
	{ "mthca*", "stock", TRAIT_SRQ_POST_ERRNO, "stock defect: a refused SRQ post gives -1" },
	{ "mlx4*", "stock", TRAIT_EXTENDED_POST | TRAIT_DOMAINS,
	  "libmlx4 has no ibv_wr_* calls, parent domains or thread domains" },
	{ "mlx4*", "stock", TRAIT_LARGEST_WQE,
	  "stock defect: a WQE that fills a 1024-byte slot overflows its size field" },
	{ "mlx5*", "*", TRAIT_DEEPEST_SEND_QUEUE,
	  "a ConnectX-5's max_qp_wr counts blocks, and a WQE of RC takes several" },
	{ "mlx5*", "*", TRAIT_MLX4_COUNTERS, "Linux has other names for a ConnectX-5's counters" },
	{ "mlx5*", "*", TRAIT_SEND_BEFORE_RTS, "libmlx5 refuses a send before RTS" },
	{ "mlx5*", "*", TRAIT_ATOMIC_LENGTH, "libmlx5 gives every atomic's buffer 8 bytes" },
	{ "mlx5*", "*", TRAIT_EMPTY_BIND_FAILS, "libmlx5 writes an empty bind as an invalidation" },
	{ "mlx5*", "*", TRAIT_REFUSES_TAG_FIELDS, "libmlx5 offers them without asking the device" },
	{ "mlx5*", "*", TRAIT_EXACT_SRQ_DEPTH,
	  "a query counts the slots that libmlx5 holds back for on-demand paging" },
	{ "mlx5*", "*", TRAIT_DOORBELL_AFTER_REFUSAL,
	  "stock defect: after too much inline data, the doorbell is of the unfinished WQE" },
	{ "mlx5*", "*", TRAIT_CLOSE_OPENED_QP,
	  "stock defect: destroying a QP from ibv_open_qp() frees a record that it never had" },
	{ "mthca*", "stock", TRAIT_POST_ERRNO, "stock defect: a refused post gives -1" },
	{ "mthca*", "stock", TRAIT_PROVIDER_ERRNO, "stock defect: size checks leave errno unset" },
};

const char *traits_lacking(trait_set traits)
{
	const char *model = harness_native() ? "native" : setting("SOFTHCA_HCA", "mlx4");
	const char *provider = harness_native() ? "stock" : setting("SOFTHCA_PROVIDER", "own");

	if ((traits & TRAIT_SHARED_FABRIC) && setting("HARNESS_SEPARATE", NULL))
		return "the ends share no fabric";
	for (size_t i = 0; i < COUNT_OF(differences); i++) {
		const struct difference *row = &differences[i];

		if ((row->lacks & traits) && !fnmatch(row->model, model, 0) &&
		    !fnmatch(row->provider, provider, 0))
			return row->reason;
	}
	return NULL;
}

trait_set traits_advertised(const struct end *e)
{
	const struct ibv_device_attr *device = &e->device;
	struct ibv_device_attr_ex extended;
	trait_set traits = 0;

	OK(ibv_query_device_ex(e->context, NULL, &extended));
	if (e->context->device->transport_type == IBV_TRANSPORT_IB)
		traits |= TRAIT_IB_TRANSPORT | TRAIT_UC | TRAIT_UD | TRAIT_IMMEDIATE;
	if (device->atomic_cap != IBV_ATOMIC_NONE)
		traits |= TRAIT_ATOMICS;
	if (device->max_srq)
		traits |= TRAIT_SRQ;
	if (device->max_mcast_grp)
		traits |= TRAIT_MULTICAST;
	if (e->port.link_layer != IBV_LINK_LAYER_ETHERNET)
		traits |= TRAIT_LIDS;
	if (device->device_cap_flags & IBV_DEVICE_XRC)
		traits |= TRAIT_XRC;
	if (device->device_cap_flags & IBV_DEVICE_MEM_WINDOW)
		traits |= TRAIT_WINDOWS;
	if (device->device_cap_flags & IBV_DEVICE_AUTO_PATH_MIG)
		traits |= TRAIT_PATH_MIGRATION;
	if (device->device_cap_flags & IBV_DEVICE_MANAGED_FLOW_STEERING)
		traits |= TRAIT_RAW_PACKET;
	if (extended.completion_timestamp_mask)
		traits |= TRAIT_TIMESTAMPS;
	return traits;
}

bool has(const struct end *e, trait_set traits)
{
	return !(traits & TRAITS_ADVERTISED & ~e->state->advertised) && !traits_lacking(traits);
}

trait_set scenario_needs(const struct scenario *scenario)
{
	trait_set needs = scenario->needs;

	if (scenario->type == IBV_QPT_UC)
		needs |= TRAIT_UC;
	if (scenario->type == IBV_QPT_UD)
		needs |= TRAIT_UD;
	if (opcode_has_immediate(scenario->opcode))
		needs |= TRAIT_IMMEDIATE;
	if (opcode_is_atomic(scenario->opcode))
		needs |= TRAIT_ATOMICS;
	return needs;
}
