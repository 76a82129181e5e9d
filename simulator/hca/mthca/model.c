// SPDX-License-Identifier: MIT
/* An MT25208, which is mem-free, and an MT23108, the Tavor: their identities and limits. */
#include <rdma/ib_user_ioctl_verbs.h>

#include "kernel-abi/modalias.h"
#include "simulator/hca/models.h"
#include "simulator/hca/mthca/mthca.h"

enum {
	ARBEL_PCI_DEVICE = 0x6282,
	TAVOR_PCI_DEVICE = 0x5a44,
	WIDTH_4X = 2,
	SPEED_SDR = 1,
	SPEED_DDR = 2,
	VL_0_TO_7 = 4,
};

/* The arguments after the speed are the limits in which the two differ. */
#define MTHCA_TYPE(version, speed, ...)                                                            \
	{                                                                                          \
		.limits = { .max_mr_size = UINT64_MAX,                                             \
			    .page_size_cap = 0xfffff000,                                           \
			    .vendor_id = MLX_OUI,                                                  \
			    .hw_ver = 0xa0,                                                        \
			    .max_qp = 64512,                                                       \
			    .device_cap_flags =                                                    \
				    IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |          \
				    IBV_DEVICE_AUTO_PATH_MIG | IBV_DEVICE_CHANGE_PHY_PORT |        \
				    IBV_DEVICE_UD_AV_PORT_ENFORCE | IBV_DEVICE_PORT_ACTIVE_EVENT | \
				    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN,         \
			    .max_sge = MTHCA_MAX_SGE,                                              \
			    .max_sge_rd = MTHCA_MAX_SGE,                                           \
			    .max_cq = 65408,                                                       \
			    .max_cqe = 131071,                                                     \
			    .max_mr = 131056,                                                      \
			    .max_pd = 32764,                                                       \
			    .max_qp_rd_atom = 4,                                                   \
			    .max_res_rd_atom = 4 * 64512,                                          \
			    .max_qp_init_rd_atom = 128,                                            \
			    .atomic_cap = IBV_ATOMIC_HCA,                                          \
			    .max_mcast_grp = 8192,                                                 \
			    .max_mcast_qp_attach = 56,                                             \
			    .max_total_mcast_qp_attach = 8192 * 56,                                \
			    .max_ah = INT32_MAX,                                                   \
			    .max_srq = 960,                                                        \
			    .max_pkeys = 64,                                                       \
			    .local_ca_ack_delay = 15,                                              \
			    __VA_ARGS__ },                                                         \
		.firmware = (version),                                                             \
		.port = { .max_mtu = IBV_MTU_2048,                                                 \
			  .active_mtu = IBV_MTU_2048,                                              \
			  .max_msg_sz = 1U << 31,                                                  \
			  .gid_tbl_len = MTHCA_GIDS_PER_PORT,                                      \
			  .pkey_tbl_len = 64,                                                      \
			  .active_width = WIDTH_4X,                                                \
			  .active_speed = (speed),                                                 \
			  .max_vl_num = VL_0_TO_7,                                                 \
			  .subnet_timeout = 18,                                                    \
			  .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_AUTO_MIGR_SUP |             \
					    IBV_PORT_SYS_IMAGE_GUID_SUP },                         \
		.qp_table_size = MTHCA_QP_TABLE,                                                   \
		.ops = { .read_send = mthca_read_send,                                             \
			 .receives_waiting = mthca_receives_waiting,                               \
			 .read_receive = mthca_read_receive,                                       \
			 .cqes_pending = mthca_cqes_pending,                                       \
			 .write_cqe = mthca_write_cqe,                                             \
			 .cqe_written = mthca_cqe_written },                                       \
	}

static const struct adapter_type arbel =
	MTHCA_TYPE(UINT64_C(5) << 32 | 3 << 16, SPEED_DDR, .vendor_part_id = 25218,
		   .max_qp_wr = 16384, .max_srq_wr = 16383, .max_srq_sge = MTHCA_MAX_SGE);

static const struct adapter_type tavor =
	MTHCA_TYPE(UINT64_C(3) << 32 | 5 << 16, SPEED_SDR, .vendor_part_id = 23108,
		   .max_qp_wr = 65535, .max_srq_wr = 65535, .max_srq_sge = 31);

/* The arguments after the type are what differs in the identity. */
#define MTHCA_MODEL(model_name, id, adapter_type, ...)                                           \
	{                                                                                        \
		.name = (model_name),                                                            \
		.spec = { .model = (id),                                                         \
			  .link = LINK_INFINIBAND,                                               \
			  .ports = 2,                                                            \
			  .loopback = true,                                                      \
			  .name = "mthca" },                                                     \
		.identity = { .provider = "mthca",                                               \
			      .has_stock_provider = true,                                        \
			      .pci_vendor = MLX_PCI_VENDOR,                                      \
			      .driver_abi = MTHCA_UVERBS_ABI_VERSION,                            \
			      .driver_id = RDMA_DRIVER_MTHCA,                                    \
			      .board_id = "SOFTHCA_MTHCA",                                       \
			      __VA_ARGS__ },                                                     \
		.type = &(adapter_type), .driver = &mthca_driver, .registers = &mthca_registers, \
	}

const struct hca_model mthca_model =
	MTHCA_MODEL("mthca", HCA_MTHCA, arbel, .private_modalias = SOFTHCA_MODALIAS_MTHCA_ARBEL,
		    .pci_device = ARBEL_PCI_DEVICE, .hca_type = "MT25208", .firmware = "5.3.0");

const struct hca_model mthca_tavor_model = MTHCA_MODEL(
	"mthca-tavor", HCA_MTHCA_TAVOR, tavor, .private_modalias = SOFTHCA_MODALIAS_MTHCA_TAVOR,
	.pci_device = TAVOR_PCI_DEVICE, .hca_type = "MT23108", .firmware = "3.5.0");
