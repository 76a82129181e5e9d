// SPDX-License-Identifier: MIT
/* The wire's checksums. The CRCs are ISA-L's, which only a process that handles packets loads. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Must have succeeded before a CRC is taken. Any thread may call it, more than once. */
int crc_load(void);

/*
 * Each starts from 0, continues from its own result, and gives the finished value, which goes on
 * the wire with its lowest byte first.
 */
uint32_t crc_32(uint32_t crc, const void *bytes, size_t length);
uint32_t crc_32c(uint32_t crc, const void *bytes, size_t length);

/* Adds whole 16-bit words to a one's complement sum, whose complement is IP's checksum. */
uint16_t internet_sum(uint32_t sum, const void *bytes, size_t length);
