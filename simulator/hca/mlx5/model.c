// SPDX-License-Identifier: MIT
/* A ConnectX-5 with firmware 16.35: its identity and limits, with an InfiniBand or Ethernet port.
 */
#include <rdma/ib_user_ioctl_verbs.h>

#include "simulator/hca/mlx5/mlx5.h"
#include "simulator/hca/models.h"

enum {
	PCI_DEVICE = 0x1017,
	WIDTH_4X = 2,
	SPEED_EDR = 32,
	VL_0_TO_3 = 3
};

/* The real adapter has millions of each object. These counts are what the simulator's tables hold.
 */
#define MLX5_LIMITS(link_flags)                                                                    \
	{                                                                                          \
		.max_mr_size = UINT64_MAX, .page_size_cap = ~UINT64_C(0xfff),                      \
		.vendor_id = MLX_OUI, .vendor_part_id = PCI_DEVICE, .max_qp = 131000,              \
		.max_qp_wr = MLX5_MAX_SLOTS,                                                       \
		.device_cap_flags = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |          \
				    IBV_DEVICE_CHANGE_PHY_PORT | IBV_DEVICE_PORT_ACTIVE_EVENT |    \
				    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |        \
				    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |        \
				    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_XRC | (link_flags), \
		.max_sge = 30, .max_sge_rd = 30, .max_cq = 65408, .max_cqe = 4194303,              \
		.max_mr = 524032, .max_mw = 524032, .max_pd = 32764, .max_qp_rd_atom = 16,         \
		.max_res_rd_atom = 16 * 131000, .max_qp_init_rd_atom = 16,                         \
		.atomic_cap = IBV_ATOMIC_HCA, .max_mcast_grp = 8192, .max_mcast_qp_attach = 240,   \
		.max_total_mcast_qp_attach = 8192 * 240, .max_ah = INT32_MAX, .max_srq = 65472,    \
		.max_srq_wr = MLX5_MAX_SLOTS - 1, .max_srq_sge = 31, .max_pkeys = 128,             \
		.local_ca_ack_delay = 16,                                                          \
	}

#define MLX5_TYPE(link_flags, ...)                                           \
	{                                                                    \
		.limits = MLX5_LIMITS(link_flags),                           \
		.firmware = UINT64_C(16) << 32 | 35 << 16 | 2000,            \
		.port = { .max_mtu = IBV_MTU_4096,                           \
			  .active_mtu = IBV_MTU_4096,                        \
			  .max_msg_sz = 1 << 30,                             \
			  .active_width = WIDTH_4X,                          \
			  .active_speed = SPEED_EDR,                         \
			  __VA_ARGS__ },                                     \
		.qp_table_size = MLX5_QP_TABLE, .has_timestamps = true,      \
		.has_reregistration = true, .can_block_own_multicast = true, \
		.can_ignore_overrun = true, .has_stray_records = true,       \
		.ops = { .read_send = mlx5_read_send,                        \
			 .receives_waiting = connectx_receives_waiting,      \
			 .read_receive = mlx5_read_receive,                  \
			 .cqes_pending = connectx_cqes_pending,              \
			 .write_cqe = mlx5_write_cqe,                        \
			 .cqe_written = mlx5_cqe_written,                    \
			 .reset = mlx5_reset,                                \
			 .describe_send = mlx5_describe_send },              \
	}

static const struct adapter_type infiniband = MLX5_TYPE(
	IBV_DEVICE_AUTO_PATH_MIG, .gid_tbl_len = 8, .pkey_tbl_len = 128, .max_vl_num = VL_0_TO_3,
	.subnet_timeout = 18,
	.port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_AUTO_MIGR_SUP | IBV_PORT_SYS_IMAGE_GUID_SUP);

static const struct adapter_type ethernet = MLX5_TYPE(
	IBV_DEVICE_MANAGED_FLOW_STEERING, .gid_tbl_len = 255, .pkey_tbl_len = 1,
	.flags = IBV_QPF_GRH_REQUIRED, .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS);

enum {
	RELIABLE_ON_DEMAND = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
			     IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV
};

static const struct on_demand_caps on_demand = { .rc = RELIABLE_ON_DEMAND | IBV_ODP_SUPPORT_RECV,
						 .ud = IBV_ODP_SUPPORT_SEND,
						 .xrc = RELIABLE_ON_DEMAND };

/* mlx5dv accepts only libmlx5's own devices, so softhca has no provider for this adapter. */
#define MLX5_MODEL(model_name, id, link_type, adapter_type, counters)                          \
	{                                                                                      \
		.name = (model_name),                                                          \
		.spec = { .model = (id),                                                       \
			  .link = (link_type),                                                 \
			  .ports = 1,                                                          \
			  .loopback = true,                                                    \
			  .name = "mlx5_" },                                                   \
		.identity = { .provider = "mlx5",                                              \
			      .has_stock_provider = true,                                      \
			      .pci_vendor = MLX_PCI_VENDOR,                                    \
			      .pci_device = PCI_DEVICE,                                        \
			      .driver_abi = MLX5_IB_UVERBS_ABI_VERSION,                        \
			      .driver_id = RDMA_DRIVER_MLX5,                                   \
			      .hca_type = "MT4119",                                            \
			      .board_id = "SOFTHCA_MLX5",                                      \
			      .firmware = "16.35.2000" },                                      \
		.type = &(adapter_type), .driver = &mlx5_driver, .registers = &mlx5_registers, \
		.methods = &mlx5_methods, .on_demand = &on_demand,                             \
		.device_memory_size = MLX5_DEVICE_MEMORY, .port_counters = (counters),         \
	}

const struct hca_model mlx5_model =
	MLX5_MODEL("mlx5", HCA_MLX5, LINK_INFINIBAND, infiniband, mlx5_infiniband_counters);
const struct hca_model mlx5_roce_model =
	MLX5_MODEL("mlx5-roce", HCA_MLX5_ROCE, LINK_ROCE, ethernet, mlx5_roce_counters);
