// SPDX-License-Identifier: MIT
/*
 * A host's share of /sys and /dev, as a real tree in the fabric's directory. Linux then does the
 * path walks, links and listings. The files are empty: an attribute gets its contents when it is
 * opened, so they are always current and cost no memory.
 */
#pragma once

#include <sys/stat.h>

#include "simulator/fabric/fabric.h"

/* Part of the path of every tree. */
#define SYSFS_TREE_MARK "/softhca-root-"

/* The adapters sit in a PCI domain of their own, so that they hide no real device. */
#define SYSFS_PCI_DOMAIN "7700"

/* Makes the host's tree unless it exists. stock shows the real modalias. Failures are reported. */
int sysfs_attach(const struct fabric_host *host, bool stock);

/* The directory that stands for "/". */
const char *sysfs_root(void);

/* Whether the adapter shows its real identity, by which the distribution's provider takes it. */
bool sysfs_is_for_stock_provider(const struct fabric_adapter *adapter);

/* Whether the file is one of the tree's attributes. */
bool sysfs_is_attribute(dev_t file_system, ino_t inode);

/* The number of the character device that the file stands for, or 0. */
dev_t sysfs_device_number(dev_t file_system, ino_t inode);

/* The same on any file system. */
bool sysfs_may_be_device(ino_t inode);

/* For a path that does not exist: has a finding if it is one that ibv_query_pkey() reads. */
void sysfs_explain_missing(const char *path);

/* Given a descriptor of an attribute, returns another with its present contents, or -errno. */
int sysfs_read_attribute(int fd);

/* Whether the file may be such a copy of an attribute's contents. */
bool sysfs_may_be_copy(const struct stat *status);

/* If Linux's name for a descriptor is that of a copy, changes it to the attribute's path. */
bool sysfs_name_of_copy(char *name);

/* Whether the file may be in the tree. It makes no system call. */
bool sysfs_may_hold(const struct stat *status);

/* In these, a path is the one that programs know, without links. This gives its top. */
const char *sysfs_mount_point(const char *path);

/* Makes the status of a file of the tree, or of a copy, what Linux would give. Keeps errno. */
void sysfs_disguise(struct stat *status, const char *path);

struct sysfs_listing {
	unsigned int count;
	struct sysfs_entry {
		ino_t inode;
		unsigned char type; /* DT_* */
		char name[32];
	} entries[HOST_MAX_PORTS + 8];
};

/* Lists one of the tree's directories that the machine has too. A failure leaves it empty. */
void sysfs_list(const char *path, struct sysfs_listing *listing);
