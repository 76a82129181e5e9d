// SPDX-License-Identifier: MIT
/* Turns a port's width and speed into a rate. */
#include "simulator/kernel/sysfs/rate.h"

#include "simulator/hca/hca.h"

struct port_rate port_rate(const struct fabric_port *port)
{
	/* Both fields have one bit set, whose position is the index here. */
	static const unsigned int lanes[] = { 1, 4, 8, 12, 2 };
	static const struct {
		unsigned int tenths;
		const char *name;
	} speeds[] = { { 25, "SDR" },  { 50, "DDR" },  { 100, "QDR" }, { 100, "FDR10" },
		       { 140, "FDR" }, { 250, "EDR" }, { 500, "HDR" }, { 1000, "NDR" } };
	struct ibv_port_attr attr;
	unsigned int width, speed;

	hca_query_port(port, &attr);
	width = __builtin_ffs(attr.active_width) - 1;
	speed = __builtin_ffs(attr.active_speed) - 1;
	if (width >= ARRAY_SIZE(lanes) || speed >= ARRAY_SIZE(speeds))
		return (struct port_rate){ 0 };
	return (struct port_rate){ lanes[width] * speeds[speed].tenths, lanes[width],
				   speeds[speed].name };
}
