// SPDX-License-Identifier: MIT
/* The models that hca.c lists. */
#pragma once

#include "simulator/hca/hca.h"

extern const struct hca_model mlx4_model, mlx4_roce_model, mthca_model, mthca_tavor_model,
	cxgb3_model, mlx5_model, mlx5_roce_model;
