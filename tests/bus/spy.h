// SPDX-License-Identifier: MIT
/* A build of the preloaded library that shows a test what passes in and out of the model. */
#pragma once

#include "simulator/hca/hca.h"

struct spy {
	void (*doorbell)(uint32_t offset, const uint8_t *bytes, uint32_t length);
	void (*blueflame)(uint32_t offset, const uint8_t *bytes, uint32_t length);
	void (*send)(uint32_t number, const struct send_request *request);
	void (*receive)(const struct receive_request *request);
	void (*completion)(const struct completion *completion);
};

/* Called before the one device is opened. The program finds it with dlsym(). */
__attribute__((visibility("default"))) void softhca_spy(const struct spy *spy);
