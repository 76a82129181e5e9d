// SPDX-License-Identifier: MIT
/*
 * Adapter models. A model knows its adapter's limits and formats and nothing else: it decodes
 * commands, doorbells and WQEs for the transport, and encodes completions.
 */
#pragma once

#include <linux/if_ether.h>
#include <rdma/ib_user_verbs.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/types.h>

#include "simulator/fabric/fabric.h"
#include "simulator/transport/objects/objects.h"

/* Stored in the fabric, so the order is part of its layout. */
enum hca_model_id {
	HCA_MLX4,
	HCA_MLX4_ROCE,
	HCA_MTHCA,
	HCA_MTHCA_TAVOR,
	HCA_CXGB3,
	HCA_MLX5,
	HCA_MLX5_ROCE,
	HCA_MODELS
};

/* What a page of the command file is to the bus. */
enum register_page {
	PAGE_MEMORY,	 /* not a register page */
	PAGE_DOORBELL32, /* every register has 32 bits */
	PAGE_DOORBELL,	 /* doorbell_width() tells */
	PAGE_BLUEFLAME,
};

/* An open device. */
struct hca_context {
	struct device_context device;
	const struct hca_model *model;
	int fd;		   /* the kernel's own descriptor for the command file */
	dev_t file_system; /* of that file, by which and its inode the bus knows its mappings */
	atomic_uint expected_pages;
	uint32_t pages_issued; /* the model's count of those that its methods have given out */
};

/*
 * A model says when the provider is about to map another register page. The trap bus then looks
 * before every command, until it has found the page or the model knows that it will never come.
 * Either settles it. The pages that are mapped on opening need neither call.
 */
void hca_expect_page(struct hca_context *context);
void hca_page_settled(struct hca_context *context);

/* The driver-private parts of a command and its response. The response starts out zeroed. */
struct driver_data {
	const uint8_t *in;
	size_t in_length;
	uint8_t *out;
	size_t out_length;
};

/* Each returns -EINVAL, with a finding, if the provider's part is too short. */
int driver_data_read(const struct driver_data *data, void *command, size_t length);
int driver_data_write(const struct driver_data *data, const void *response, size_t length);

/* For structures that grow with the releases: what the provider lacks is zero, or is left out. */
int driver_data_read_growing(const struct driver_data *data, void *command, size_t length,
			     size_t least);
void driver_data_write_growing(const struct driver_data *data, const void *response, size_t length);

/* The kernel driver's half of each command. Those that a model has no use for are NULL. */
struct driver_ops {
	int (*open)(struct hca_context *context, const struct driver_data *data);
	/* May add to what the core has answered. */
	void (*query_device)(struct ib_uverbs_ex_query_device_resp *core,
			     const struct driver_data *data);
	int (*alloc_pd)(uint32_t number, const struct driver_data *data);
	int (*create_ah)(const uint8_t mac[static ETH_ALEN], const struct driver_data *data);
	int (*reg_mr)(const struct driver_data *data);
	/* These set the geometry and pin the rings; the transport unpins them. */
	int (*create_cq)(struct cq *cq, uint32_t entries, const struct driver_data *data);
	int (*resize_cq)(struct cq *cq, uint32_t entries, const struct driver_data *data);
	int (*create_srq)(struct srq *srq, struct ibv_srq_attr *attr,
			  const struct driver_data *data);
	int (*create_qp)(struct qp *qp, struct ibv_qp_cap *cap, const struct driver_data *data);
	/* For IBV_QPT_DRIVER, before the QP exists: sets its type, and what else that needs. */
	int (*driver_qp_type)(struct qp_parameters *parameters, const struct driver_data *data);
	/* Around a change of the QP. Only the first may refuse. */
	int (*check_modify_qp)(const struct qp *qp, enum ibv_qp_state to,
			       const struct driver_data *data);
	void (*qp_modified)(const struct qp *qp, const struct driver_data *data);
};

/* What a bus delivers. No lock is held, and the values are untrusted. */
struct register_ops {
	enum register_page (*page)(const struct hca_context *context, uint64_t mmap_offset);
	/* The size of the doorbell that starts at this offset of a doorbell page, or 0. */
	uint32_t (*doorbell_width)(uint32_t offset);
	/* One whole doorbell, as its bytes lie in the register. */
	void (*doorbell)(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
			 uint32_t length);
	/* How long the BlueFlame copy is that starts with these 8 bytes. */
	uint32_t (*blueflame_length)(const uint8_t *start);
	/* Whether a whole copy equals the WQE in the ring. Only the trap bus asks. */
	bool (*blueflame_matches)(struct hca_context *context, const uint8_t *bytes,
				  uint32_t length);
	/* One whole copy. */
	void (*blueflame)(struct hca_context *context, uint32_t offset, const uint8_t *bytes,
			  uint32_t length);
	uint32_t blueflame_buffer; /* bytes in each half of the register */
	uint32_t file_pages;	   /* that providers map from the command file, if more than 4 */
};

struct hca_identity {
	const char *provider;	      /* "mlx4": our plugin is libsofthca_mlx4 */
	const char *private_modalias; /* which only our provider matches; NULL if we have none */
	bool has_stock_provider;
	uint16_t pci_vendor;
	uint16_t pci_device;
	uint32_t driver_abi;
	uint32_t driver_id;
	const char *hca_type;
	const char *board_id;
	const char *firmware; /* as sysfs shows it */
};

/* What a model with on-demand paging advertises: enum ibv_odp_transport_cap_bits, by transport. */
struct on_demand_caps {
	uint32_t rc, uc, ud, xrc;
};

/* A file of sysfs that shows the sum of some of a port's counters. */
struct counter_file {
	const char *name;  /* NULL ends a list */
	uint64_t counters; /* COUNTER() of each */
};

#define COUNTER(port_event_counter) (UINT64_C(1) << (port_event_counter))
static_assert(PORT_COUNTERS <= 64, "each has a bit");

struct hca_model {
	const char *name; /* as --hca spells it */
	struct adapter_spec spec;
	struct hca_identity identity;
	const struct adapter_type *type;
	const struct driver_ops *driver;
	const struct register_ops *registers;
	const struct on_demand_caps *on_demand; /* NULL without on-demand paging */
	/* In bytes. With any, it has the class UVERBS_OBJECT_DM, whose state is struct
	 * device_memory. */
	uint32_t device_memory_size;
	/* Its own files in hw_counters/, or NULL. The adapter has that directory only with both. */
	const struct counter_file *port_counters, *adapter_counters;
	const struct method_table *methods; /* its own, of the ioctl; may be NULL */
};

/* If not, the distribution's provider drives it on the trap bus, whatever the settings say. */
static inline bool hca_has_own_provider(const struct hca_model *model)
{
	return model->identity.private_modalias;
}

/* Tells the transport how each model's queues look. It comes before any use of them. */
void hca_offer_types(void);

/* Returns NULL for a model that does not exist. */
const struct hca_model *hca_model(unsigned int id);
const struct hca_model *hca_model_by_name(const char *name);

/* What ibv_query_device() and ibv_query_port() answer, and sysfs shows. */
void hca_query_device(const struct fabric_adapter *adapter, struct ibv_device_attr *attr);
void hca_query_port(const struct fabric_port *port, struct ibv_port_attr *attr);
