// SPDX-License-Identifier: MIT
/* A ConnectX-3 with firmware 2.33: its identity and limits, with InfiniBand or Ethernet ports. */
#include <rdma/ib_user_ioctl_verbs.h>

#include "kernel-abi/modalias.h"
#include "simulator/hca/mlx4/mlx4.h"
#include "simulator/hca/models.h"

enum {
	PCI_DEVICE = 0x1003,
	WIDTH_4X = 2,
	SPEED_QDR = 4,
	SPEED_FDR = 16,
	VL_0_TO_7 = 4
};

#define MLX4_LIMITS(link_flags)                                                                    \
	{                                                                                          \
		.max_mr_size = UINT64_MAX, .page_size_cap = 0xfffffe00, .vendor_id = MLX_OUI,      \
		.vendor_part_id = PCI_DEVICE, .hw_ver = 1, .max_qp = 131000, .max_qp_wr = 16351,   \
		.device_cap_flags = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |          \
				    IBV_DEVICE_CHANGE_PHY_PORT | IBV_DEVICE_UD_AV_PORT_ENFORCE |   \
				    IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |     \
				    IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_MEM_WINDOW |            \
				    IBV_DEVICE_MEM_WINDOW_TYPE_2B |                                \
				    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC | (link_flags), \
		.max_sge = 32, .max_sge_rd = 30, .max_cq = 65408, .max_cqe = 4194303,              \
		.max_mr = 524032, .max_mw = 524032, .max_pd = 32764, .max_qp_rd_atom = 16,         \
		.max_res_rd_atom = 16 * 131000, .max_qp_init_rd_atom = 128,                        \
		.atomic_cap = IBV_ATOMIC_HCA, .max_mcast_grp = 8192, .max_mcast_qp_attach = 248,   \
		.max_total_mcast_qp_attach = 8192 * 248, .max_ah = INT32_MAX, .max_srq = 65472,    \
		.max_srq_wr = 16383, .max_srq_sge = 31, .max_pkeys = 128,                          \
		.local_ca_ack_delay = 15,                                                          \
	}

#define MLX4_TYPE(link_flags, ...)                                           \
	{                                                                    \
		.limits = MLX4_LIMITS(link_flags),                           \
		.firmware = UINT64_C(2) << 32 | 33 << 16 | 5000,             \
		.port = { .max_mtu = IBV_MTU_4096,                           \
			  .active_mtu = IBV_MTU_4096,                        \
			  .max_msg_sz = 1 << 30,                             \
			  .gid_tbl_len = 128,                                \
			  .active_width = WIDTH_4X,                          \
			  __VA_ARGS__ },                                     \
		.qp_table_size = MLX4_QP_TABLE, .has_timestamps = true,      \
		.has_reregistration = true, .can_block_own_multicast = true, \
		.ops = { .read_send = mlx4_read_send,                        \
			 .receives_waiting = connectx_receives_waiting,      \
			 .read_receive = connectx_read_receive,              \
			 .cqes_pending = connectx_cqes_pending,              \
			 .write_cqe = mlx4_write_cqe,                        \
			 .cqe_written = mlx4_cqe_written },                  \
	}

static const struct adapter_type infiniband = MLX4_TYPE(
	IBV_DEVICE_AUTO_PATH_MIG, .pkey_tbl_len = 128, .active_speed = SPEED_FDR,
	.max_vl_num = VL_0_TO_7, .subnet_timeout = 18,
	.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_AUTO_MIGR_SUP | IBV_PORT_SYS_IMAGE_GUID_SUP);

static const struct adapter_type ethernet =
	MLX4_TYPE(IBV_DEVICE_MANAGED_FLOW_STEERING, .pkey_tbl_len = 1, .active_speed = SPEED_QDR,
		  .max_vl_num = 1, .flags = IBV_QPF_GRH_REQUIRED,
		  .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS);

#define MLX4_MODEL(model_name, id, link_type, adapter_type)                                     \
	{                                                                                       \
		.name = (model_name),                                                           \
		.spec = { .model = (id),                                                        \
			  .link = (link_type),                                                  \
			  .ports = 2,                                                           \
			  .loopback = true,                                                     \
			  .name = "mlx4_" },                                                    \
		.identity = { .provider = "mlx4",                                               \
			      .private_modalias = SOFTHCA_MODALIAS_MLX4,                        \
			      .has_stock_provider = true,                                       \
			      .pci_vendor = MLX_PCI_VENDOR,                                     \
			      .pci_device = PCI_DEVICE,                                         \
			      .driver_abi = MLX4_IB_UVERBS_ABI_VERSION,                         \
			      .driver_id = RDMA_DRIVER_MLX4,                                    \
			      .hca_type = "MT4099",                                             \
			      .board_id = "SOFTHCA_MLX4",                                       \
			      .firmware = "2.33.5000" },                                        \
		.type = &(adapter_type), .driver = &mlx4_driver, .registers = &mlx4_registers,  \
		.port_counters = mlx4_port_counters, .adapter_counters = mlx4_adapter_counters, \
	}

const struct hca_model mlx4_model = MLX4_MODEL("mlx4", HCA_MLX4, LINK_INFINIBAND, infiniband);
const struct hca_model mlx4_roce_model =
	MLX4_MODEL("mlx4-roce", HCA_MLX4_ROCE, LINK_ROCE, ethernet);
