// SPDX-License-Identifier: MIT
/* Asks for a port that does not exist, from functions whose names need demangling. */
#include <infiniband/verbs.h>

namespace store
{
template <typename Key, typename Value> struct Table {
	ibv_context *context;

	__attribute__((noinline)) bool operator[](Key port) const
	{
		ibv_port_attr attr;

		return ibv_query_port(context, port, &attr);
	}
};

__attribute__((always_inline)) inline bool probe(ibv_context *context, unsigned char port)
{
	ibv_port_attr attr;

	return ibv_query_port(context, port, &attr);
}
} // namespace store

int main()
{
	ibv_device **devices = ibv_get_device_list(nullptr);
	ibv_context *context = ibv_open_device(devices[0]);
	const bool failed = store::Table<int, char>{ context }[7] && store::probe(context, 8);

	ibv_close_device(context);
	ibv_free_device_list(devices);
	return !failed;
}
