// SPDX-License-Identifier: MIT
/* What the wrappers of sleeping calls need to hear of other calls. */
#pragma once

/* These descriptors are being closed. It takes no lock. */
void sleep_forget_descriptors(unsigned int first, unsigned int last);
