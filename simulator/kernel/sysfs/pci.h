// SPDX-License-Identifier: MIT
/* What topology code reads of PCI. Each describes the current directory, and stays in it. */
#pragma once

#include "simulator/kernel/sysfs/walk.h"

void describe_pci_function(struct walk *walk, const struct fabric_adapter *adapter);
void describe_pci_bus(struct walk *walk);
