// SPDX-License-Identifier: MIT
/*
 * A host's share of /sys and /dev, as a real tree in the fabric's directory. Linux then does the
 * path walks, links and listings. The files are empty: an attribute gets its contents when it is
 * opened, so they are always current and cost no memory.
 */
#pragma once

#include <sys/types.h>

#include "simulator/fabric/fabric.h"

/* Part of the path of every tree. */
#define SYSFS_TREE_MARK "/softhca-root-"

/* The adapters sit in a PCI domain of their own, so that they hide no real device. */
#define SYSFS_PCI_DOMAIN "7700"

/* Makes the host's tree unless it exists. stock shows the real modalias. Failures are reported. */
int sysfs_attach(const struct fabric_host *host, bool stock);

/* The directory that stands for "/". */
const char *sysfs_root(void);

/* Whether the file is one of the tree's attributes. */
bool sysfs_is_attribute(dev_t file_system, ino_t inode);

/* The number of the character device that the file stands for, or 0. */
dev_t sysfs_device_number(dev_t file_system, ino_t inode);

/* Given a descriptor of an attribute, returns another with its present contents, or -errno. */
int sysfs_read_attribute(int fd);
