// SPDX-License-Identifier: MIT
// Finds out which libibverbs has loaded the plugin, and registers with it in that release's layout.
#include "providers/common/library.h"

#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdio.h>

#include "kernel-abi/kick.h"
#include "providers/common/absent.h"
#include "providers/common/checked.h"
#include "providers/common/context.h"
#include "providers/common/lifetime.h"
#include "providers/common/memcheck.h"
#include "providers/common/report.h"

enum {
	LAYOUT_39,
	LAYOUT_59,
	LAYOUT_62,
	LAYOUT_64,
	LAYOUT_65,
	LAYOUTS
};

/* A release is known by its private ABI number together with the size of its operations table. */
static const struct release {
	unsigned int abi;
	unsigned int slots;
	unsigned int layout;
} releases[] = {
	{ 34, 76, LAYOUT_39 }, /* 39 to 56 */
	{ 57, 76, LAYOUT_39 }, /* 57 and 58 */
	{ 59, 79, LAYOUT_59 }, /* 59 to 61 */
	{ 59, 81, LAYOUT_62 }, /* 62 and 63 */
	{ 64, 83, LAYOUT_64 }, /* 64 */
	{ 65, 93, LAYOUT_65 }, /* 65 */
};

#define OP(name) offsetof(struct provider_ops, name)

static const struct op_slots {
	size_t op;
	uint8_t slot[LAYOUTS];
} op_slots[] = {
	{ OP(alloc_mw), { 2, 3, 3, 4, 4 } },
	{ OP(alloc_parent_domain), { 4, 5, 5, 6, 6 } },
	{ OP(alloc_pd), { 5, 6, 6, 7, 7 } },
	{ OP(alloc_td), { 6, 7, 7, 8, 8 } },
	{ OP(attach_mcast), { 9, 10, 10, 11, 11 } },
	{ OP(bind_mw), { 10, 11, 11, 12, 12 } },
	{ OP(close_xrcd), { 11, 12, 12, 13, 13 } },
	{ OP(cq_event), { 12, 13, 13, 14, 14 } },
	{ OP(create_ah), { 13, 14, 14, 15, 15 } },
	{ OP(create_cq), { 15, 16, 16, 17, 18 } },
	{ OP(create_cq_ex), { 16, 17, 17, 18, 19 } },
	{ OP(create_flow), { 17, 18, 18, 19, 20 } },
	{ OP(create_qp), { 19, 20, 20, 21, 22 } },
	{ OP(create_qp_ex), { 20, 21, 21, 22, 23 } },
	{ OP(create_srq), { 22, 23, 23, 24, 25 } },
	{ OP(create_srq_ex), { 23, 24, 24, 25, 26 } },
	{ OP(dealloc_mw), { 25, 27, 27, 28, 29 } },
	{ OP(dealloc_pd), { 26, 28, 28, 29, 30 } },
	{ OP(dealloc_td), { 27, 29, 29, 30, 31 } },
	{ OP(dereg_mr), { 28, 30, 30, 31, 32 } },
	{ OP(destroy_ah), { 29, 31, 31, 32, 33 } },
	{ OP(destroy_cq), { 31, 33, 33, 34, 36 } },
	{ OP(destroy_flow), { 32, 34, 34, 35, 37 } },
	{ OP(destroy_qp), { 34, 36, 36, 37, 39 } },
	{ OP(destroy_srq), { 36, 38, 38, 39, 41 } },
	{ OP(detach_mcast), { 38, 40, 40, 41, 43 } },
	{ OP(free_context), { 39, 41, 42, 44, 46 } },
	{ OP(get_srq_num), { 41, 43, 44, 46, 48 } },
	{ OP(modify_qp), { 47, 49, 50, 52, 56 } },
	{ OP(modify_srq), { 49, 51, 52, 54, 58 } },
	{ OP(open_qp), { 51, 53, 54, 56, 60 } },
	{ OP(open_xrcd), { 52, 54, 55, 57, 61 } },
	{ OP(poll_cq), { 53, 55, 56, 58, 62 } },
	{ OP(post_recv), { 54, 56, 57, 59, 63 } },
	{ OP(post_send), { 55, 57, 58, 60, 64 } },
	{ OP(post_srq_recv), { 57, 59, 60, 62, 66 } },
	{ OP(query_device_ex), { 58, 60, 61, 63, 69 } },
	{ OP(query_port), { 60, 62, 63, 65, 71 } },
	{ OP(query_qp), { 61, 63, 65, 67, 73 } },
	{ OP(query_rt_values), { 63, 65, 67, 69, 75 } },
	{ OP(query_srq), { 64, 66, 68, 70, 76 } },
	{ OP(reg_dmabuf_mr), { 67, 69, 71, 73, 81 } },
	{ OP(reg_mr), { 68, 70, 72, 74, 82 } },
	{ OP(req_notify_cq), { 69, 72, 74, 76, 84 } },
	{ OP(rereg_mr), { 70, 73, 75, 77, 85 } },
	{ OP(resize_cq), { 71, 74, 76, 78, 86 } },
};
static_assert(ARRAY_SIZE(op_slots) * sizeof(uintptr_t) == sizeof(struct provider_ops),
	      "every operation has its slots");

enum {
	MAX_SLOTS = 256,
	MAX_MATCHES = 16,
	QP_IS_EXTENDED = 2
};

/* The next four have the same layout in all known releases. */
struct library_match {
	const struct provider_match *data;
	union {
		const char *modalias;
		uint64_t driver_id;
	};
	uint16_t pci_vendor;
	uint16_t pci_device;
	uint8_t kind;
};

enum {
	MATCH_BY_MODALIAS = 2,
	MATCH_BY_DRIVER_ID = 3
};

struct library_sysfs_record {
	void *list[2];
	void *provider_data;
	const struct library_match *match;
};

struct library_device {
	struct ibv_device ibv;
	struct {
		void *ops;
		int references;
		void *list[2], *sysfs_record;
		uint64_t core_support; /* what the kernel has said that it knows */
	} library;
	uint64_t room_to_grow[10];
	int variant;
};

struct library_driver {
	const char *name;
	uint32_t lowest_kernel_abi;
	uint32_t highest_kernel_abi;
	const struct library_match *matches;
	void *static_providers;
	void *match_device;
	void *(*open)(struct library_device *device, int cmd_fd, void *private_data);
	void *import;
	struct library_device *(*alloc_device)(const struct library_sysfs_record *record);
	void (*free_device)(struct library_device *device);
};
static_assert(sizeof(void *) != 8 ||
		      (sizeof(struct library_match) == 24 && sizeof(struct library_driver) == 72 &&
		       sizeof(struct library_mr) == 56),
	      "libibverbs' private structures");

/* Written once, by the plugin's constructor. */
static struct {
	void (*register_driver)(const struct library_driver *driver);
	void *(*alloc_context)(struct library_device *device, int cmd_fd, size_t size,
			       uintptr_t verbs_context_offset, uint32_t driver_id);
	void (*set_ops)(void *verbs_context, const uintptr_t *slots);
	void (*uninit_context)(void *verbs_context);
	struct ibv_qp_ex *(*qp_to_qp_ex)(struct ibv_qp *qp);
	int (*dontfork)(void *address, size_t size);
	int (*dofork)(void *address, size_t size);

	size_t context_offset; /* of the public context in struct verbs_context */
	size_t qp_mask_word;
	const struct provider *provider;
	const struct release *release;
	struct library_match matches[MAX_MATCHES];
	__typeof__(ibv_resolve_eth_l2_from_gid) *resolve_path;
	__typeof__(softhca_resolve_path) *simulated_path; /* NULL without the simulator */
} library;

static bool find_symbols(void *handle, unsigned int abi)
{
	char version[32], name[40];

	snprintf(version, sizeof(version), "IBVERBS_PRIVATE_%u", abi);
	snprintf(name, sizeof(name), "verbs_register_driver_%u", abi);
	library.register_driver = dlvsym(handle, name, version);
	library.alloc_context = dlvsym(handle, "_verbs_init_and_alloc_context", version);
	library.set_ops = dlvsym(handle, "verbs_set_ops", version);
	library.uninit_context = dlvsym(handle, "verbs_uninit_context", version);
	library.qp_to_qp_ex = dlsym(handle, "ibv_qp_to_qp_ex");
	library.dontfork = dlsym(handle, "ibv_dontfork_range");
	library.dofork = dlsym(handle, "ibv_dofork_range");
	library.resolve_path = dlsym(handle, "ibv_resolve_eth_l2_from_gid");
	library.simulated_path = dlsym(RTLD_DEFAULT, "softhca_resolve_path");
	return library.register_driver && library.alloc_context && library.set_ops &&
	       library.uninit_context && library.qp_to_qp_ex && library.dontfork &&
	       library.dofork && library.resolve_path;
}

static uintptr_t marker_of(const struct release *release, size_t op)
{
	return op_slots[op / sizeof(uintptr_t)].slot[release->layout] + 1;
}

/*
 * verbs_set_ops() only copies pointers: all of them to a private block, and some to the context.
 * Given numbered markers and a dummy context whose every word points at a scratch block, it shows
 * how many slots it has, where the public context lies, and which slots feed its fields.
 */
static bool measure_context(const struct release *release)
{
	uintptr_t markers[MAX_SLOTS], scratch[2 * MAX_SLOTS] = { 0 }, dummy[MAX_SLOTS];
	size_t slots = 0, end = 0, front;
	struct ibv_context_ops ops;

	for (size_t i = 0; i < MAX_SLOTS; i++) {
		markers[i] = i + 1;
		dummy[i] = (uintptr_t)scratch;
	}
	library.set_ops(dummy, markers);

	for (size_t i = 0; i < ARRAY_SIZE(scratch); i++)
		slots += scratch[i] != 0;
	for (size_t i = 0; i < ARRAY_SIZE(dummy); i++)
		if (dummy[i] != (uintptr_t)scratch)
			end = (i + 1) * sizeof(dummy[0]);

	/* The last word to change is the last of the public operations. */
	front = end - sizeof(ops) - offsetof(struct ibv_context, ops);
	if (slots != release->slots || front > offsetof(struct library_context, ibv))
		return false;
	library.context_offset = front;
	memcpy(&ops, (const uint8_t *)dummy + end - sizeof(ops), sizeof(ops));
	return (uintptr_t)ops.alloc_mw == marker_of(release, OP(alloc_mw)) &&
	       (uintptr_t)ops._compat_create_qp == marker_of(release, OP(create_qp)) &&
	       (uintptr_t)ops.post_send == marker_of(release, OP(post_send)) &&
	       (uintptr_t)ops.req_notify_cq == marker_of(release, OP(req_notify_cq));
}

/* struct ibv_qp_ex has grown without a new ABI number, so ask which word the library reads. */
static bool measure_qp(void)
{
	union library_qp qp = { .words = { 0 } };

	for (size_t i = sizeof(qp.ibv) / sizeof(qp.words[0]); i < ARRAY_SIZE(qp.words); i++) {
		qp.words[i] = QP_IS_EXTENDED;
		if (library.qp_to_qp_ex(&qp.ibv)) {
			library.qp_mask_word = i;
			return true;
		}
	}
	return false;
}

static const struct release *identify_release(void *handle)
{
	for (size_t i = 0; i < ARRAY_SIZE(releases); i++)
		if (find_symbols(handle, releases[i].abi) && measure_context(&releases[i]) &&
		    measure_qp())
			return &releases[i];
	return NULL;
}

static void *verbs_context_of(struct ibv_context *context)
{
	return (uint8_t *)context - library.context_offset;
}

static void tell_simulator(const char *name, struct ibv_context *context)
{
	__typeof__(softhca_context_opened) *tell = dlsym(RTLD_DEFAULT, name);

	if (tell)
		tell(context);
}

static uintptr_t operation_slots[MAX_SLOTS];

/* Not before a device is opened, since only then is it known whether the simulator checks. */
static void fill_slots(void)
{
	struct provider_ops ops = *library.provider->ops;

	lifetime_guard(&ops);
	absent_fill_ops(&ops);
	for (size_t i = 0; i < ARRAY_SIZE(op_slots); i++)
		memcpy(&operation_slots[op_slots[i].slot[library.release->layout]],
		       (const uint8_t *)&ops + op_slots[i].op, sizeof(uintptr_t));
}

static void *open_device(struct library_device *device, int cmd_fd, void *private_data)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct provider *provider = library.provider;
	struct provider_context *context;
	struct ibv_context *ibv;
	int err;

	(void)private_data;
	pthread_once(&once, fill_slots);
	context = library.alloc_context(device, cmd_fd, provider->context_size,
					offsetof(struct provider_context, library.ibv) -
						library.context_offset,
					provider->driver_id);
	if (!context)
		return NULL;

	ibv = &context->library.ibv;
	context_init(context, provider->driver_id);
	err = provider->open(ibv, device->variant);
	if (err) {
		provider->ops->free_context(ibv);
		return fail_with(err);
	}
	library.set_ops(verbs_context_of(ibv), operation_slots);
	absent_fill_context(ibv);
	checked_open(ibv);
	/* The library would keep IBV_ACCESS_RELAXED_ORDERING from the adapter. */
	if (checked_strictly)
		device->library.core_support |= IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;
	tell_simulator("softhca_context_opened", ibv);
	return verbs_context_of(ibv);
}

static struct library_device *alloc_device(const struct library_sysfs_record *record)
{
	struct library_device *device = calloc(1, sizeof(*device));

	memcheck_add_anchor(device);
	if (device && record->match->data)
		device->variant = record->match->data->variant;
	return device;
}

static void free_device(struct library_device *device)
{
	memcheck_remove_anchor(device);
	free(device);
}

static void list_matches(const struct provider *provider, bool real_hardware)
{
	struct library_match *next = library.matches;

	if (real_hardware && provider->real_by_driver_id)
		*next++ = (struct library_match){ .kind = MATCH_BY_DRIVER_ID,
						  .driver_id = provider->driver_id };
	for (const struct provider_match *match = provider->matches;
	     match->modalias && next < &library.matches[MAX_MATCHES - 1]; match++)
		if (real_hardware || !match->real)
			*next++ = (struct library_match){ .kind = MATCH_BY_MODALIAS,
							  .modalias = match->modalias,
							  .data = match };
}

void library_register(const struct provider *provider)
{
	static struct library_driver driver = {
		.matches = library.matches,
		.open = open_device,
		.alloc_device = alloc_device,
		.free_device = free_device,
	};
	/* By handle, because a program may have loaded the library with RTLD_LOCAL. */
	void *handle = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
	const char *opt_in = secure_getenv("SOFTHCA_REAL_HARDWARE");
	bool real_hardware = opt_in && !strcmp(opt_in, "1");
	const struct release *release;

	if (!handle)
		return;
	release = identify_release(handle);
	dlclose(handle);
	if (!release) {
		/* An installed plugin is loaded by every verbs program; most do not want it. */
		if (real_hardware || simulator_is_present())
			fprintf(stderr,
				"softhca: unsupported: the provider %s knows rdma-core 39 to 65, "
				"and "
				"this libibverbs is another release; use --provider stock\n",
				provider->name);
		return;
	}

	library.release = release;
	list_matches(provider, real_hardware);
	library.provider = provider;
	driver.name = provider->name;
	driver.lowest_kernel_abi = provider->kernel_abi;
	driver.highest_kernel_abi = provider->kernel_abi;
	library.register_driver(&driver);
}

void library_close_context(struct ibv_context *context)
{
	tell_simulator("softhca_context_closing", context);
	library.uninit_context(verbs_context_of(context));
}

void library_mark_qp_extended(union library_qp *qp)
{
	qp->words[library.qp_mask_word] = QP_IS_EXTENDED;
}

int library_resolve_path(struct ibv_context *context, const struct ibv_ah_attr *path,
			 uint8_t mac[6])
{
	const int err = library.simulated_path ? library.simulated_path(context->cmd_fd, path, mac)
					       : -ENODEV;
	struct ibv_ah_attr copy = *path;

	if (err != -ENODEV)
		return err;
	return library.resolve_path(context, &copy, mac, NULL) ? -EHOSTUNREACH : 0;
}

int library_hide_from_fork(void *address, size_t size)
{
	return library.dontfork(address, size) ? -ENOMEM : 0;
}

void library_show_to_fork(void *address, size_t size)
{
	library.dofork(address, size);
}
