// SPDX-License-Identifier: MIT
/* The command file: opening and closing it, its context, and queries of the device. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "simulator/kernel/kernel.h"
#include "simulator/kernel/mutex.h"
#include "simulator/kernel/uverbs/uverbs.h"
#include "simulator/kernel/uverbs/waits.h"
#include "simulator/runtime/system.h"
#include "simulator/transport/faults.h"

enum {
	REGISTER_PAGES = 4,
	COMPLETION_VECTORS = 1,
	FIRST_BACK_OFF_NS = 50000,
	BACK_OFF_DOUBLINGS = 6,
};

#define DEVICE_ON_DEMAND_PAGING (UINT64_C(1) << 31) /* which libibverbs has no name for */

static LIST_HEAD(, uverbs_file) open_files;

static struct uverbs_file *as_uverbs(struct kernel_file *file)
{
	return container_of(file, struct uverbs_file, file);
}

static int open_async(struct uverbs_file *file)
{
	return event_pipe_open(&file->context.device.async_pipe, true);
}

/* A forked child carries on with an inherited context, but its events are not for the parent. */
static void renew_async(struct uverbs_file *file)
{
	struct event_pipe *pipe = &file->context.device.async_pipe;
	struct stat status;
	const bool inherited = !syscall(SYS_fstat, file->program_async_fd, &status) &&
			       status.st_ino == pipe->descriptor.inode;
	int fd;

	event_pipe_close(pipe);
	fd = open_async(file);
	if (fd < 0)
		return;
	if (inherited) {
		fcntl(fd, F_SETFL, fcntl(file->program_async_fd, F_GETFL));
		dup3(fd, file->program_async_fd, O_CLOEXEC);
	}
	close(fd);
}

void uverbs_back_off(unsigned int attempt)
{
	const struct timespec delay = { .tv_nsec = FIRST_BACK_OFF_NS
						   << MIN(attempt, BACK_OFF_DOUBLINGS) };

	kernel_unlock();
	/* Not through libc, where a thread can be cancelled. */
	syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &delay, NULL);
	kernel_lock();
}

int uverbs_hold_device(struct uverbs_file *file)
{
	int error;

	if (file->running)
		return 0;
	error = kernel_get_locked();
	file->running = !error;
	if (!error && file->has_context)
		renew_async(file);
	return error;
}

/* Takes the kernel's mutex, even if it fails. */
static int begin_command(struct uverbs_file *file)
{
	const struct bus_ops *bus = kernel_bus(file->context.model);

	if (bus)
		bus->before_command(&file->context, file->file.inode);
	kernel_lock();
	return uverbs_hold_device(file);
}

static ssize_t file_write(struct kernel_file *file, int fd, const void *buffer, size_t length)
{
	ssize_t result = begin_command(as_uverbs(file));

	(void)fd;
	if (!result)
		result = uverbs_write(as_uverbs(file), (uintptr_t)buffer, length);
	kernel_unlock();
	return result;
}

static int file_ioctl(struct kernel_file *file, unsigned long request, void *argument)
{
	int error = begin_command(as_uverbs(file));

	if (!error)
		error = uverbs_ioctl(as_uverbs(file), request, (uintptr_t)argument);
	kernel_unlock();
	return error;
}

static void file_release(struct kernel_file *released)
{
	struct uverbs_file *file = as_uverbs(released);
	const struct bus_ops *bus = kernel_bus(file->context.model);

	if (bus)
		bus->context_closed(&file->context);
	kernel_lock();
	faults_forget_context(&file->context.device);
	/* Still listed, as another thread may fork while this waits. */
	objects_destroy_all(file);
	resource_remove(file->resource);
	LIST_REMOVE(file, link);
	ring_pool_close(&file->context.device.pool);
	event_pipe_close(&file->context.device.async_pipe);
	if (file->running)
		kernel_put_locked();
	kernel_unlock();
	descriptor_close(&file->context.device.pool.descriptor);
	free(file);
}

static const struct file_ops uverbs_ops = {
	.write = file_write,
	.ioctl = file_ioctl,
	.release = file_release,
};

/* Past the wrappers, which show a character device. */
static dev_t file_system_of(int fd)
{
	struct stat status;

	return syscall(SYS_fstat, fd, &status) ? 0 : status.st_dev;
}

static int open_file(struct uverbs_file *file, struct fabric_adapter *adapter, int fd)
{
	const struct hca_model *model = hca_model(adapter->spec.model);
	struct descriptor *own = &file->context.device.pool.descriptor;
	int error = file_resize(fd, (uint64_t)MAX(REGISTER_PAGES, model->registers->file_pages) *
					    getpagesize());

	*file = (struct uverbs_file){
		.file = { .ops = &uverbs_ops,
			  .device = makedev(UVERBS_MAJOR, UVERBS_FIRST_MINOR + adapter->index) },
		.context = { .device = { .adapter = adapter, .type = model->type },
			     .model = model },
	};
	if (!error)
		error = descriptor_adopt(own, fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (!error)
		error = file_install(&file->file, fd);
	file->context.file_system = file_system_of(fd);
	if (error) {
		descriptor_close(own);
		return error;
	}
	kernel_lock();
	LIST_INSERT_HEAD(&open_files, file, link);
	kernel_unlock();
	return 0;
}

int uverbs_open(unsigned int adapter, int flags)
{
	struct fabric_host *host = kernel_host();
	struct uverbs_file *file;
	int fd, error;

	if (adapter >= host->adapter_count)
		return -ENOENT;
	fd = memfd_create("softhca-uverbs", flags & O_CLOEXEC ? MFD_CLOEXEC : 0);
	if (fd < 0)
		return -errno;
	file = malloc(sizeof(*file));
	error = file ? open_file(file, &host->adapters[adapter], fd) : -ENOMEM;
	if (!error)
		return fd;
	free(file);
	sys_close(fd);
	return error;
}

struct hca_context *uverbs_hca_context(int fd)
{
	struct kernel_file *file = file_get_of_kind(fd, &uverbs_ops);
	struct hca_context *context = file ? &as_uverbs(file)->context : NULL;

	if (file)
		file_put(file);
	return context;
}

void uverbs_after_fork(void)
{
	struct uverbs_file *file;

	events_after_fork();
	LIST_FOREACH(file, &open_files, link) {
		file->running = false;
		ring_pool_close(&file->context.device.pool);
		objects_after_fork(file);
	}
	comp_channels_after_fork();
	waits_after_fork();
}

void uverbs_report_leaks(void)
{
	struct uverbs_file *file;

	LIST_FOREACH(file, &open_files, link) {
		/* One that is being closed has reported its own. */
		if (file->file.references)
			objects_report_leaks(file, "at exit");
	}
	comp_channels_report_leaks();
}

int command_get_context(const struct call *call)
{
	struct ib_uverbs_get_context_resp *response = call->out;
	struct uverbs_file *file = call->file;
	const struct driver_ops *driver = file->context.model->driver;
	const int error = driver->open ? driver->open(&file->context, &call->driver) : 0;
	const int fd = error ? error : open_async(file);

	if (fd < 0)
		return fd;
	file->has_context = true;
	file->resource = resource_add_context(file->context.device.adapter);
	response->async_fd = file->program_async_fd = fd;
	response->num_comp_vectors = COMPLETION_VECTORS;
	return 0;
}

int command_query_device(const struct call *call)
{
	const struct device_context *device = &call->file->context.device;
	struct ibv_device_attr attr;

	hca_query_device(device->adapter, &attr);
	*(struct ib_uverbs_query_device_resp *)call->out = (struct ib_uverbs_query_device_resp){
		.fw_ver = device->type->firmware,
		.node_guid = attr.node_guid,
		.sys_image_guid = attr.sys_image_guid,
		.max_mr_size = attr.max_mr_size,
		.page_size_cap = attr.page_size_cap,
		.vendor_id = attr.vendor_id,
		.vendor_part_id = attr.vendor_part_id,
		.hw_ver = attr.hw_ver,
		.max_qp = attr.max_qp,
		.max_qp_wr = attr.max_qp_wr,
		.device_cap_flags = attr.device_cap_flags,
		.max_sge = attr.max_sge,
		.max_sge_rd = attr.max_sge_rd,
		.max_cq = attr.max_cq,
		.max_cqe = attr.max_cqe,
		.max_mr = attr.max_mr,
		.max_pd = attr.max_pd,
		.max_qp_rd_atom = attr.max_qp_rd_atom,
		.max_res_rd_atom = attr.max_res_rd_atom,
		.max_qp_init_rd_atom = attr.max_qp_init_rd_atom,
		.atomic_cap = attr.atomic_cap,
		.max_mw = attr.max_mw,
		.max_mcast_grp = attr.max_mcast_grp,
		.max_mcast_qp_attach = attr.max_mcast_qp_attach,
		.max_total_mcast_qp_attach = attr.max_total_mcast_qp_attach,
		.max_ah = attr.max_ah,
		.max_srq = attr.max_srq,
		.max_srq_wr = attr.max_srq_wr,
		.max_srq_sge = attr.max_srq_sge,
		.max_pkeys = attr.max_pkeys,
		.local_ca_ack_delay = attr.local_ca_ack_delay,
		.phys_port_cnt = attr.phys_port_cnt,
	};
	return 0;
}

static void describe_memory(const struct hca_model *model,
			    struct ib_uverbs_ex_query_device_resp *response)
{
	const struct on_demand_caps *caps = model->on_demand;

	response->max_dm_size = model->device_memory_size;
	if (!caps)
		return;
	response->device_cap_flags_ex = DEVICE_ON_DEMAND_PAGING;
	response->odp_caps.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT;
	response->odp_caps.per_transport_caps.rc_odp_caps = caps->rc;
	response->odp_caps.per_transport_caps.uc_odp_caps = caps->uc;
	response->odp_caps.per_transport_caps.ud_odp_caps = caps->ud;
	response->xrc_odp_caps = caps->xrc;
}

int command_query_device_ex(const struct call *call)
{
	struct ib_uverbs_ex_query_device_resp *response = call->out;
	const struct driver_ops *driver = call->file->context.model->driver;

	command_query_device(call);
	describe_memory(call->file->context.model, response);
	response->response_length = MIN(call->out_length, sizeof(*response));
	response->device_cap_flags_ex |= response->base.device_cap_flags;
	if (call->file->context.device.type->has_timestamps) {
		response->timestamp_mask = (UINT64_C(1) << TIMESTAMP_BITS) - 1;
		response->hca_core_clock = TIMESTAMP_KHZ;
	}
	if (driver->query_device)
		driver->query_device(response, &call->driver);
	return 0;
}

int command_query_port(const struct call *call)
{
	const struct ib_uverbs_query_port *command = call->in;
	const struct fabric_adapter *adapter = call->file->context.device.adapter;
	struct ibv_port_attr attr;

	if (!adapter_has_port(adapter, command->port_num))
		return diag_refuse(EINVAL, RULE_BAD_COMMAND, "%s has no port %u; its %s",
				   call_device(call), command->port_num,
				   adapter->spec.ports == 1 ? "only port is 1"
							    : "ports are 1 and 2");
	hca_query_port(&adapter->ports[command->port_num - 1], &attr);
	*(struct ib_uverbs_query_port_resp *)call->out = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = attr.port_cap_flags,
		.max_msg_sz = attr.max_msg_sz,
		.bad_pkey_cntr = attr.bad_pkey_cntr,
		.qkey_viol_cntr = attr.qkey_viol_cntr,
		.gid_tbl_len = attr.gid_tbl_len,
		.pkey_tbl_len = attr.pkey_tbl_len,
		.lid = attr.lid,
		.sm_lid = attr.sm_lid,
		.state = attr.state,
		.max_mtu = attr.max_mtu,
		.active_mtu = attr.active_mtu,
		.max_vl_num = attr.max_vl_num,
		.subnet_timeout = attr.subnet_timeout,
		.active_width = attr.active_width,
		.active_speed = attr.active_speed,
		.phys_state = attr.phys_state,
		.link_layer = attr.link_layer,
		.flags = attr.flags,
	};
	return 0;
}
