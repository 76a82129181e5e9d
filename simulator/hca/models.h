// SPDX-License-Identifier: MIT
/* The models that hca.c lists. */
#pragma once

#include "simulator/hca/hca.h"

extern const struct hca_model mlx4_model, mlx4_roce_model;
