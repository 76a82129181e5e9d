// SPDX-License-Identifier: MIT
/* What the files behind /dev/infiniband/uverbsN share. All of it is under the kernel's mutex. */
#pragma once

#include <errno.h>
#include <rdma/ib_user_verbs.h>

#include "simulator/hca/method.h"
#include "simulator/kernel/file.h"
#include "simulator/kernel/netlink/resources.h"
#include "simulator/runtime/ids.h"

/* Where something was made. It is all zeros unless leaks are looked for. */
struct creation_site {
	pid_t process;
	struct stack *stack;
};

struct comp_channel {
	struct kernel_file file;
	struct event_pipe pipe;
	struct creation_site site;
	LIST_ENTRY(comp_channel) link; /* if its site is known */
};

enum object_kind {
	OBJECT_FLOW,
	OBJECT_MW,
	OBJECT_QP,
	OBJECT_SRQ,
	OBJECT_CQ,
	OBJECT_MR,
	OBJECT_AH,
	OBJECT_XRCD,
	OBJECT_PD,
	OBJECT_OF_MODEL,
	OBJECT_KINDS
};

struct object {
	enum object_kind kind;
	uint32_t handle;
	unsigned int users;
	bool is_counted; /* against the adapter's limit */
	struct creation_site site;
	struct resource_place resource;
	struct object *uses[OBJECT_MAX_USES];
	uint32_t events[2]; /* set on destruction: asynchronous, then completion events delivered */
	union {
		uint32_t pd;
		uint32_t flow; /* its place in the fabric */
		struct region *region;
		struct srq *srq;
		struct {
			const struct object_class *class;
			void *state;
		};
		struct {
			struct cq *cq;
			struct comp_channel *channel;
		};
		struct {
			/* NULL for an XRC target of another context, which is found by number. */
			struct qp *qp;
			uint32_t qpn;
			bool is_creator;
			bool is_keeper; /* unknown to the program: keeps an XRC target for others */
		};
		struct {
			uint64_t domain;
			struct list_entry *domain_hold;
		};
	};
};

struct uverbs_file {
	struct kernel_file file;
	struct hca_context context;
	bool running;	    /* holds the device; not so in a forked child until its first command */
	bool owes_async_fd; /* to the program, which has not been told its number */
	bool has_context;
	bool has_tried_to_open;
	int opening_fault; /* what an injected fault made of that try */
	struct resource_place resource;
	int program_async_fd;
	struct ids handles;
	struct object **objects;
	uint32_t object_room;
	bool has_keepers;
	LIST_ENTRY(uverbs_file) link;
};

/*
 * One command. Its buffers are ours, aligned, and padded with zeros to any size of command.
 *
 * A handler that finds an object held by another process returns -ERESTART, before it has had any
 * effect or made any finding. It is then run again, and the program never sees that error.
 */
struct call {
	struct uverbs_file *file;
	const char *name;
	bool is_restarted;
	const void *in;
	void *out;
	size_t in_length;
	size_t out_length; /* as much of out as the caller will see */
	struct driver_data driver;
	struct method_call *method; /* instead of the buffers, for a method of a model */
};

static inline const struct ibv_device_attr *call_limits(const struct call *call)
{
	return &call->file->context.device.type->limits;
}

static inline const char *call_device(const struct call *call)
{
	return call->file->context.device.adapter->name;
}

/* Each has reported its refusal. */
int call_unsupported(const struct call *call, const char *what);
int call_check_limit(const struct call *call, const char *name, uint32_t asked, uint32_t least,
		     uint32_t most);

/* write.c and ioctl.c */
ssize_t uverbs_write(struct uverbs_file *file, uint64_t address, size_t length);
int uverbs_ioctl(struct uverbs_file *file, unsigned long request, uint64_t address);

/* device.c */
/* After -ERESTART: sleeps without the kernel's mutex, for longer as the attempts go up from 0. */
void uverbs_back_off(unsigned int attempt);
/* Starts the device, unless this file has done so in this process. */
int uverbs_hold_device(struct uverbs_file *file);
void uverbs_after_fork(void);
void uverbs_report_leaks(void);

/* events.c */

/* Takes a reference, or returns NULL with a finding. */
struct comp_channel *comp_channel_get(const struct call *call, int fd);
/* The same without a finding, and it needs no lock. */
struct comp_channel *comp_channel_find(int fd);
void comp_channels_report_leaks(void);
void comp_channels_after_fork(void);

/* leaks.c */
struct creation_site creation_site_here(void);
/* Whether it has one, and not in a process that forked this one. */
bool was_made_by_this_process(const struct creation_site *site);
void objects_report_leaks(struct uverbs_file *file, const char *when);

/* pinning.c */
/* The code at that address has used MADV_DONTFORK. It needs no lock. */
void uverbs_note_hidden_pages(const void *caller);
/* Before a fork(): whether that takes more than registered bytes from the child. */
void uverbs_check_fork(void);

/* objects.c. Those that return a pointer have reported why it is NULL. */
struct object *object_new(const struct call *call, enum object_kind kind);
struct object *object_new_of_model(const struct call *call, uint16_t class_id);
/* Counts a new one among those that the process has on its adapter, or gives -ENOMEM. */
int object_count(const struct call *call, struct object *object, int limit);
/* As in Linux, an unknown handle gives -ENOENT, and one of another kind -EINVAL. */
int object_get(const struct call *call, enum object_kind kind, uint32_t handle,
	       struct object **object);
/* The same by the ioctl's id of the kind, which may be one of the model's. */
int object_get_by_id(const struct call *call, uint16_t id, uint64_t handle, struct object **object);
/* Shows a finished one to `rdma resource`. */
void object_list(const struct call *call, struct object *object, enum resource_kind kind,
		 uint32_t number);
void object_use(struct object *user, struct object *used);
void object_stop_using(struct object *user);
/* Frees one that nothing was made for, or that has been taken apart. Returns error. */
int object_discard(const struct call *call, struct object *object, int error);
/* Unless events is NULL, gives the counts of events delivered: asynchronous, then completion. */
int object_destroy(const struct call *call, enum object_kind kind, uint32_t handle,
		   uint32_t events[2]);
/* The same for one that has been looked up. */
int object_end(const struct call *call, struct object *object, uint32_t events[2]);
/* "ibv_destroy_qp" */
const char *object_destroyer(const struct object *object);
/* "QP 0x40" */
void object_identify(const struct object *object, char *text, size_t size);
/* May let go of the kernel's mutex for a while. */
void objects_destroy_all(struct uverbs_file *file);
void objects_after_fork(struct uverbs_file *file);

/* qp.c: finds a QP that this context can change. */
int own_qp_of(const struct call *call, uint32_t handle, struct qp **qp);

/* Take apart what an object stands for. They may refuse, or return -ERESTART. */
int pd_end(struct uverbs_file *file, struct object *object);
int region_end(struct uverbs_file *file, struct object *object);
int ah_end(struct uverbs_file *file, struct object *object);
int cq_end(struct uverbs_file *file, struct object *object);
int srq_end(struct uverbs_file *file, struct object *object);
int qp_end(struct uverbs_file *file, struct object *object);
int flow_end(struct uverbs_file *file, struct object *object);
int xrcd_end(struct uverbs_file *file, struct object *object);

int command_get_context(const struct call *call);
int command_query_device(const struct call *call);
int command_query_device_ex(const struct call *call);
int command_query_port(const struct call *call);
int command_alloc_pd(const struct call *call);
int command_dealloc_pd(const struct call *call);
int command_reg_mr(const struct call *call);
int command_rereg_mr(const struct call *call);
int command_dereg_mr(const struct call *call);
int command_alloc_mw(const struct call *call);
int command_dealloc_mw(const struct call *call);
int command_create_ah(const struct call *call);
int command_destroy_ah(const struct call *call);
int command_create_channel(const struct call *call);
int command_create_cq(const struct call *call);
int command_create_cq_ex(const struct call *call);
int command_resize_cq(const struct call *call);
int command_req_notify_cq(const struct call *call);
int command_destroy_cq(const struct call *call);
int command_create_qp(const struct call *call);
int command_create_qp_ex(const struct call *call);
int command_open_qp(const struct call *call);
int command_query_qp(const struct call *call);
int command_modify_qp(const struct call *call);
int command_modify_qp_ex(const struct call *call);
int command_destroy_qp(const struct call *call);
int command_attach_mcast(const struct call *call);
int command_detach_mcast(const struct call *call);
int command_create_flow(const struct call *call);
int command_destroy_flow(const struct call *call);
int command_create_srq(const struct call *call);
int command_create_xsrq(const struct call *call);
int command_modify_srq(const struct call *call);
int command_query_srq(const struct call *call);
int command_destroy_srq(const struct call *call);
int command_open_xrcd(const struct call *call);
int command_close_xrcd(const struct call *call);
