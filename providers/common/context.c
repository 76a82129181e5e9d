// SPDX-License-Identifier: MIT
// Opens, queries and closes a device.
#include "providers/common/context.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernel-abi/kick.h"
#include "providers/common/memcheck.h"
#include "providers/common/report.h"

int number_table_init(struct number_table *table, uint32_t size)
{
	if (!size || (size & (size - 1)))
		return -EPROTO;
	/* Large, but only the pages that hold live numbers take memory. */
	table->objects = calloc(size, sizeof(*table->objects));
	table->mask = size - 1;
	return table->objects ? 0 : -ENOMEM;
}

/* Numbers go round, so a page that is left empty is given back. It then reads as zeros. */
void number_table_clear(struct number_table *table, uint32_t number)
{
	_Atomic(void *) *const entry = &table->objects[number & table->mask];
	const size_t size = getpagesize(), per_page = size / sizeof(*entry);
	const size_t before = (uintptr_t)entry % size / sizeof(*entry);
	const size_t index = entry - table->objects;

	number_table_set(table, number, NULL);
	if (before > index || index - before + per_page > table->mask + 1)
		return;
	for (size_t i = 0; i < per_page; i++) {
		if (atomic_load_explicit(entry - before + i, memory_order_relaxed))
			return;
	}
	madvise((void *)(entry - before), size, MADV_DONTNEED);
}

void number_table_free(struct number_table *table)
{
	free(table->objects);
}

void context_init(struct provider_context *context, uint32_t driver_id)
{
	memcheck_add_anchor(context);
	context->driver_id = driver_id;
	pthread_mutex_init(&context->objects_lock, NULL);
	pthread_mutex_init(&context->aliases_lock, NULL);
	context->has_ioctl = command_probe_ioctl(&context->library.ibv);
}

int context_start(struct provider_context *context, struct payload driver)
{
	struct ibv_context *ibv = &context->library.ibv;
	struct ib_uverbs_get_context request = { 0 };
	struct ib_uverbs_get_context_resp response;
	struct ibv_device_attr_ex device;
	int err;

	err = command_run(ibv, IB_USER_VERBS_CMD_GET_CONTEXT, PAYLOAD(request, response), driver);
	if (err)
		return err;
	ibv->async_fd = response.async_fd;
	ibv->num_comp_vectors = response.num_comp_vectors;

	err = context_query_device(ibv, &device, NO_PAYLOAD);
	if (err)
		return err;
	context->limits = device.orig_attr;
	context->limits.phys_port_cnt = min_u32(context->limits.phys_port_cnt, MAX_PORTS);
	for (uint8_t port = 1; !err && port <= context->limits.phys_port_cnt; port++)
		err = -provider_query_port(ibv, port, &context->ports[port - 1]);
	return err;
}

void context_stop(struct provider_context *context)
{
	memcheck_remove_anchor(context);
	library_close_context(&context->library.ibv);
	number_table_free(&context->qps);
	pthread_mutex_destroy(&context->objects_lock);
	pthread_mutex_destroy(&context->aliases_lock);
}

int context_map_registers(struct ibv_context *context, uint64_t offset, struct doorbell_page *page)
{
	__typeof__(softhca_kick_attach) *attach = dlsym(RTLD_DEFAULT, "softhca_kick_attach");
	void *base = mmap(NULL, getpagesize(), PROT_WRITE, MAP_SHARED, context->cmd_fd, offset);

	if (base == MAP_FAILED)
		return -errno;
	memcheck_mark_defined(base, getpagesize());
	page->base = base;
	page->hook = attach ? attach(context->cmd_fd, offset, base) : NULL;
	return 0;
}

void context_unmap_registers(struct doorbell_page *page)
{
	if (page->base)
		munmap(page->base, getpagesize());
}

/* The fields left zero are for reliable datagrams, raw QPs and FMRs, which no provider here has. */
static void convert_device(struct ibv_device_attr *to,
			   const struct ib_uverbs_query_device_resp *from)
{
	*to = (struct ibv_device_attr){
		.node_guid = from->node_guid,
		.sys_image_guid = from->sys_image_guid,
		.max_mr_size = from->max_mr_size,
		.page_size_cap = from->page_size_cap,
		.vendor_id = from->vendor_id,
		.vendor_part_id = from->vendor_part_id,
		.hw_ver = from->hw_ver,
		.max_qp = from->max_qp,
		.max_qp_wr = from->max_qp_wr,
		.device_cap_flags = from->device_cap_flags,
		.max_sge = from->max_sge,
		.max_sge_rd = from->max_sge_rd,
		.max_cq = from->max_cq,
		.max_cqe = from->max_cqe,
		.max_mr = from->max_mr,
		.max_pd = from->max_pd,
		.max_qp_rd_atom = from->max_qp_rd_atom,
		.max_res_rd_atom = from->max_res_rd_atom,
		.max_qp_init_rd_atom = from->max_qp_init_rd_atom,
		.atomic_cap = from->atomic_cap,
		.max_mw = from->max_mw,
		.max_mcast_grp = from->max_mcast_grp,
		.max_mcast_qp_attach = from->max_mcast_qp_attach,
		.max_total_mcast_qp_attach = from->max_total_mcast_qp_attach,
		.max_ah = from->max_ah,
		.max_srq = from->max_srq,
		.max_srq_wr = from->max_srq_wr,
		.max_srq_sge = from->max_srq_sge,
		.max_pkeys = from->max_pkeys,
		.local_ca_ack_delay = from->local_ca_ack_delay,
		.phys_port_cnt = from->phys_port_cnt,
	};
	snprintf(to->fw_ver, sizeof(to->fw_ver), "%u.%u.%03u", (uint16_t)(from->fw_ver >> 32),
		 (uint16_t)(from->fw_ver >> 16), (uint16_t)from->fw_ver);
}

int context_query_device(struct ibv_context *context, struct ibv_device_attr_ex *attr,
			 struct payload driver)
{
	struct ib_uverbs_ex_query_device request = { 0 };
	struct ib_uverbs_query_device plain_request = { 0 };
	struct ib_uverbs_ex_query_device_resp response = { 0 };
	int err;

	err = command_run(context, EXTENDED(IB_USER_VERBS_EX_CMD_QUERY_DEVICE),
			  PAYLOAD(request, response), driver);
	if (err == -EOPNOTSUPP || err == -ENOSYS)
		err = command_run(context, IB_USER_VERBS_CMD_QUERY_DEVICE,
				  PAYLOAD(plain_request, response.base), NO_PAYLOAD);
	if (err)
		return err;

	*attr = (struct ibv_device_attr_ex){
		.completion_timestamp_mask = response.timestamp_mask,
		.hca_core_clock = response.hca_core_clock,
		.device_cap_flags_ex =
			response.device_cap_flags_ex | response.base.device_cap_flags,
		.phys_port_cnt_ex = response.base.phys_port_cnt,
	};
	convert_device(&attr->orig_attr, &response.base);
	return 0;
}

int provider_query_device(struct ibv_context *context,
			  const struct ibv_query_device_ex_input *input,
			  struct ibv_device_attr_ex *attr, size_t attr_size)
{
	struct ibv_device_attr_ex known;
	int err;

	if (input && input->comp_mask)
		return -refuse_query_mask("ibv_query_device_ex", input->comp_mask);
	if (attr_size < sizeof(attr->orig_attr))
		return -refuse(context, EINVAL, SOFTHCA_RULE_BAD_REQUEST,
			       "ibv_query_device_ex() has no room for orig_attr; call it through "
			       "<infiniband/verbs.h>");
	err = context_query_device(context, &known, NO_PAYLOAD);
	if (err)
		return -err;

	/* The caller's structure may be older or newer than ours. */
	memset(attr, 0, attr_size);
	memcpy(attr, &known, attr_size < sizeof(known) ? attr_size : sizeof(known));
	return 0;
}

int provider_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	struct ib_uverbs_query_port request = { .port_num = port };
	struct ib_uverbs_query_port_resp response;
	int err;

	err = command_run(context, IB_USER_VERBS_CMD_QUERY_PORT, PAYLOAD(request, response),
			  NO_PAYLOAD);
	if (err)
		return -err;

	/* Field by field, because the library's structure may be shorter than our header's. */
	attr->state = response.state;
	attr->max_mtu = response.max_mtu;
	attr->active_mtu = response.active_mtu;
	attr->gid_tbl_len = response.gid_tbl_len;
	attr->port_cap_flags = response.port_cap_flags;
	attr->max_msg_sz = response.max_msg_sz;
	attr->bad_pkey_cntr = response.bad_pkey_cntr;
	attr->qkey_viol_cntr = response.qkey_viol_cntr;
	attr->pkey_tbl_len = response.pkey_tbl_len;
	attr->lid = response.lid;
	attr->sm_lid = response.sm_lid;
	attr->lmc = response.lmc;
	attr->max_vl_num = response.max_vl_num;
	attr->sm_sl = response.sm_sl;
	attr->subnet_timeout = response.subnet_timeout;
	attr->init_type_reply = response.init_type_reply;
	attr->active_width = response.active_width;
	attr->active_speed = response.active_speed;
	attr->phys_state = response.phys_state;
	attr->link_layer = response.link_layer;
	attr->flags = response.flags;
	return 0;
}
