// SPDX-License-Identifier: MIT
/* The variables with which MPI starts a rank on each host of a cluster, and uses the adapters. */
#include <stdlib.h>
#include <string.h>

#include "simulator/cli/cluster/cluster.h"

#define HOST_FILE_VARIABLE "SOFTHCA_HOSTFILE"

/* A path into the directory of an enclosing cluster is not the user's. */
static bool is_users(const char *value)
{
	const char *outer = getenv(HOST_FILE_VARIABLE) ?: "", *slash = strrchr(outer, '/');

	return value && (!slash || strncmp(value, outer, slash - outer) != 0);
}

void launchers_export(const struct cluster_files *files)
{
	const struct {
		const char *name, *value;
	} variables[] = {
		/* Open MPI 4 starts ranks with ORTE. */
		{ "OMPI_MCA_orte_default_hostfile", files->host_file },
		{ "OMPI_MCA_plm_rsh_agent", files->ssh },
		{ "OMPI_MCA_orte_tmpdir_base", files->directory },
		{ "OMPI_MCA_orte_set_default_slots", "1" },
		{ "OMPI_MCA_rmaps_base_mapping_policy", "node" },
		{ "OMPI_MCA_rmaps_base_oversubscribe", "1" },
		/* Each host would bind its first rank to the same core. */
		{ "OMPI_MCA_hwloc_base_binding_policy", "none" },

		/* Open MPI 5 does the same with PRRTE. */
		{ "PRTE_MCA_prte_default_hostfile", files->host_file },
		{ "PRTE_MCA_plm_ssh_agent", files->ssh },
		{ "PRTE_MCA_prte_tmpdir_base", files->directory },
		{ "PRTE_MCA_prte_set_default_slots", "1" },
		{ "PRTE_MCA_rmaps_default_mapping_policy", "node:oversubscribe" },
		{ "PRTE_MCA_hwloc_default_binding_policy", "none" },

		/* The user of a container is often root. */
		{ "OMPI_ALLOW_RUN_AS_ROOT", "1" },
		{ "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1" },
		/* The hosts share a few cores. */
		{ "OMPI_MCA_mpi_yield_when_idle", "1" },
		/* The adapters or nothing: a job must not pass by falling back on TCP. */
		{ "OMPI_MCA_pml", "ucx" },
		{ "OMPI_MCA_mtl", "ofi" },
		{ "OMPI_MCA_btl", "self,vader" },
		{ "OMPI_MCA_osc", "^rdma" }, /* which needs a BTL between hosts */
		{ "OMPI_MCA_btl_vader_backing_directory", files->directory },
		/* By itself it takes UCX only for mlx5. */
		{ "OMPI_MCA_opal_common_ucx_tls", "any" },
		{ "OMPI_MCA_opal_common_ucx_devices", "any" },

		/* MPICH starts ranks with Hydra. */
		{ "HYDRA_HOST_FILE", files->host_file },
		{ "HYDRA_LAUNCHER", "ssh" },
		{ "HYDRA_LAUNCHER_EXEC", files->ssh },
		/* Ranks get the environment through ssh. Hydra's copy has mpiexec's SOFTHCA_HOST.
		 */
		{ "HYDRA_ENV", "none" },

		{ "UCX_TLS", "ib,sm,self" },
		/* A strong fence over rc_verbs reads with a key that UCX 1.22 has not made. */
		{ "UCX_FENCE_MODE", "weak" },
		/* Without DEVX it moves an atomic's address for another such key. */
		{ "UCX_IB_INDIRECT_ATOMIC", "n" },
		/*
		 * Closing a QP with unsignalled sends takes one more write. MPICH 5 does not wait
		 * for the peer's, which may get its turn on a core only after this rank has gone.
		 */
		{ "UCX_RC_TX_CQ_MODERATION", "0" },
		/* The check looks for a packet's IP version where only mlx5 puts it. */
		{ "UCX_UD_VERBS_ETH_DGID_CHECK", "n" },
		/* No release knows all of these. */
		{ "UCX_WARN_UNUSED_ENV_VARS", "n" },

		{ "FI_PROVIDER", "verbs" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		if (!is_users(getenv(variables[i].name)))
			setenv(variables[i].name, variables[i].value, true);
	}
	setenv(HOST_FILE_VARIABLE, files->host_file, true);
}
