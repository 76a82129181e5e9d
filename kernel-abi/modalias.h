// SPDX-License-Identifier: MIT
// The contents of device/modalias that bind a simulated adapter to softhca's own providers. No real
// adapter has them, so installing the providers takes no device from its driver.
#pragma once

#define SOFTHCA_MODALIAS_MLX4 "softhca:mlx4"
#define SOFTHCA_MODALIAS_MTHCA_ARBEL "softhca:mthca-arbel"
#define SOFTHCA_MODALIAS_MTHCA_TAVOR "softhca:mthca-tavor"
#define SOFTHCA_MODALIAS_CXGB3 "softhca:cxgb3"
