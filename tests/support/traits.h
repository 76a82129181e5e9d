// SPDX-License-Identifier: MIT
/* What a configuration can do. traits.c holds the one table of expected differences. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint64_t trait_set;

enum trait {
	/* Advertised by the device. */
	TRAIT_IB_TRANSPORT = 1 << 0, /* the InfiniBand state machine, PSNs, NAKs and retries */
	TRAIT_UC = 1 << 1,
	TRAIT_UD = 1 << 2,
	TRAIT_IMMEDIATE = 1 << 3,
	TRAIT_ATOMICS = 1 << 4,
	TRAIT_SRQ = 1 << 5,
	TRAIT_MULTICAST = 1 << 6,
	TRAIT_LIDS = 1 << 7,
	TRAIT_XRC = 1 << 8,
	TRAIT_WINDOWS = 1 << 9,
	TRAIT_TIMESTAMPS = 1 << 10,
	TRAIT_PATH_MIGRATION = 1 << 11,
	TRAIT_RAW_PACKET = 1 << 12, /* with flow steering */
	TRAITS_ADVERTISED = (1 << 13) - 1,

	/* Known from the table alone. */
	TRAIT_LOOPBACK = 1 << 13,
	TRAIT_QUERY_QP = 1 << 14,
	TRAIT_RESIZE_CQ = 1 << 15,
	TRAIT_CQ_OVERRUN = 1 << 16,
	TRAIT_LATE_FLUSH = 1 << 17, /* a post in the error state is taken, and flushed */
	TRAIT_EXTENDED_CQ = 1 << 18,
	TRAIT_EXTENDED_POST = 1 << 19,
	TRAIT_REREGISTER = 1 << 20,
	TRAIT_DOMAINS = 1 << 21,	   /* parent and thread domains */
	TRAIT_POST_ERRNO = 1 << 22,	   /* a refused post gives an error number, not -1 */
	TRAIT_SRQ_POST_ERRNO = 1 << 23,	   /* the same on an SRQ */
	TRAIT_PROVIDER_ERRNO = 1 << 24,	   /* the provider's own size checks set errno */
	TRAIT_PROVIDER_FINDINGS = 1 << 25, /* what the provider itself refuses is explained */
	TRAIT_LARGEST_WQE = 1 << 26,	   /* every granted capacity can be used in full */
	TRAIT_POST_CHECKS_STATE = 1 << 27, /* a post in RESET is refused */
	TRAIT_BLOCK_OWN_MULTICAST = 1 << 28,
	TRAIT_ROCE = 1 << 29,
	TRAIT_EMPTY_READ_ENTRY = 1 << 30,      /* a read may have an entry of length 0 */
	TRAIT_DEEPEST_SEND_QUEUE = 1ULL << 32, /* an RC QP can have max_qp_wr sends */
	TRAIT_MLX4_COUNTERS = 1ULL << 33,
	TRAIT_SEND_BEFORE_RTS = 1ULL << 34,	   /* such a post is taken, and waits */
	TRAIT_ATOMIC_LENGTH = 1ULL << 35,	   /* the adapter sees the length of its entry */
	TRAIT_EMPTY_BIND_FAILS = 1ULL << 36,	   /* of a type 2 window */
	TRAIT_REFUSES_TAG_FIELDS = 1ULL << 37,	   /* of an extended CQ */
	TRAIT_EXACT_SRQ_DEPTH = 1ULL << 38,	   /* from ibv_query_srq() */
	TRAIT_DOORBELL_AFTER_REFUSAL = 1ULL << 39, /* the requests before a refused one always go */
	TRAIT_CLOSE_OPENED_QP = 1ULL << 40,

	/* Known from the environment. */
	TRAIT_SHARED_FABRIC = 1U << 31, /* each end's adapter can see into the others */
};

struct end;

/* Whether the device advertises all these traits and the table takes none of them away. */
bool has(const struct end *e, trait_set traits);
trait_set traits_advertised(const struct end *e);
/* Why the table says that this configuration lacks one of the traits, or NULL. */
const char *traits_lacking(trait_set traits);
