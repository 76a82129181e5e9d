// SPDX-License-Identifier: MIT
/* The table of models, and what is the same for all of them. */
#include "simulator/hca/hca.h"

#include <errno.h>
#include <sys/param.h>

#include "simulator/fabric/address.h"
#include "simulator/hca/models.h"

enum {
	PHYSICAL_POLLING = 2,
	PHYSICAL_DISABLED = 3,
	PHYSICAL_LINK_UP = 5,
	MANAGER_LID = 1
};

static const struct hca_model *const models[HCA_MODELS] = {
	[HCA_MLX4] = &mlx4_model,	    [HCA_MLX4_ROCE] = &mlx4_roce_model,
	[HCA_MTHCA] = &mthca_model,	    [HCA_MTHCA_TAVOR] = &mthca_tavor_model,
	[HCA_CXGB3] = &cxgb3_model,	    [HCA_MLX5] = &mlx5_model,
	[HCA_MLX5_ROCE] = &mlx5_roce_model,
};
static_assert((int)HCA_MODELS <= MAX_MODELS, "the transport's table has room");

void hca_offer_types(void)
{
	for (unsigned int id = 0; id < HCA_MODELS; id++)
		adapter_types[id] = models[id] ? models[id]->type : NULL;
}

const struct hca_model *hca_model(unsigned int id)
{
	return id < HCA_MODELS ? models[id] : NULL;
}

const struct hca_model *hca_model_by_name(const char *name)
{
	for (unsigned int id = 0; id < HCA_MODELS; id++) {
		if (models[id] && !strcmp(models[id]->name, name))
			return models[id];
	}
	return NULL;
}

void hca_query_device(const struct fabric_adapter *adapter, struct ibv_device_attr *attr)
{
	*attr = models[adapter->spec.model]->type->limits;
	attr->node_guid = attr->sys_image_guid = adapter->guid;
	attr->phys_port_cnt = adapter->spec.ports;
}

void hca_query_port(const struct fabric_port *port, struct ibv_port_attr *attr)
{
	const bool infiniband = port->link == LINK_INFINIBAND, up = port->up;

	*attr = models[port_adapter(port)->spec.model]->type->port;
	attr->active_mtu = port_active_mtu(port, attr->active_mtu);
	attr->state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
	attr->phys_state = up		? PHYSICAL_LINK_UP
			   : infiniband ? PHYSICAL_POLLING
					: PHYSICAL_DISABLED;
	attr->link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
	attr->lid = port->lid;
	attr->sm_lid = infiniband ? MANAGER_LID : 0;
	attr->bad_pkey_cntr = port->counters[PORT_BAD_PKEY];
	attr->qkey_viol_cntr = port->counters[PORT_QKEY_VIOLATIONS];
}

void hca_expect_page(struct hca_context *context)
{
	context->expected_pages++;
}

void hca_page_settled(struct hca_context *context)
{
	unsigned int count = context->expected_pages;

	while (count && !atomic_compare_exchange_weak(&context->expected_pages, &count, count - 1))
		;
}

static int too_short(const char *part, size_t length, size_t needed)
{
	return diag_refuse(
		EINVAL, RULE_BAD_COMMAND,
		"the provider's part of a %s has %zu bytes where this adapter's has %zu; use "
		"the adapter's own provider",
		part, length, needed);
}

int driver_data_read(const struct driver_data *data, void *command, size_t length)
{
	if (data->in_length < length)
		return too_short("command", data->in_length, length);
	memcpy(command, data->in, length);
	return 0;
}

int driver_data_write(const struct driver_data *data, const void *response, size_t length)
{
	if (data->out_length < length)
		return too_short("response", data->out_length, length);
	memcpy(data->out, response, length);
	return 0;
}

int driver_data_read_growing(const struct driver_data *data, void *command, size_t length,
			     size_t least)
{
	memset(command, 0, length);
	return driver_data_read(data, command, MAX(least, MIN(length, data->in_length)));
}

void driver_data_write_growing(const struct driver_data *data, const void *response, size_t length)
{
	if (data->out_length)
		memcpy(data->out, response, MIN(length, data->out_length));
}
