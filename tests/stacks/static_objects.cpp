// SPDX-License-Identifier: MIT
// A C++ program whose device opens before main() and closes after it, with exceptions in between.
#include <infiniband/verbs.h>

#include <algorithm>
#include <future>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace
{

constexpr uint32_t qkey = 7;
constexpr size_t grh_size = sizeof(ibv_grh);

template <typename Object> using Owner = std::unique_ptr<Object, int (*)(Object *)>;

void require(bool condition, const char *what)
{
	if (!condition)
		throw std::runtime_error(what);
}

template <typename Object> Owner<Object> own(Object *object, int (*destroy)(Object *))
{
	require(object, "an object could not be made");
	return { object, destroy };
}

Owner<ibv_context> open_device()
{
	std::unique_ptr<ibv_device *[], void (*)(ibv_device **)> devices(
		ibv_get_device_list(nullptr), ibv_free_device_list);

	require(devices && devices[0], "there is no device");
	return own(ibv_open_device(devices[0]), ibv_close_device);
}

const auto context = open_device();
const auto pd = own(ibv_alloc_pd(context.get()), ibv_dealloc_pd);

Owner<ibv_qp> datagram_qp(ibv_cq *cq)
{
	ibv_qp_init_attr init{ nullptr, cq, cq, nullptr, { 1, 1, 1, 1, 0 }, IBV_QPT_UD, 1 };
	auto qp = own(ibv_create_qp(pd.get(), &init), ibv_destroy_qp);
	ibv_qp_attr attr{};
	const auto move = [&](ibv_qp_state state, int mask) {
		attr.qp_state = state;
		require(!ibv_modify_qp(qp.get(), &attr, IBV_QP_STATE | mask), "modify failed");
	};

	attr.port_num = 1;
	attr.qkey = qkey;
	move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	move(IBV_QPS_RTR, 0);
	move(IBV_QPS_RTS, IBV_QP_SQ_PSN);
	return qp;
}

Owner<ibv_ah> own_address()
{
	ibv_port_attr port{};
	ibv_ah_attr path{};

	require(!ibv_query_port(context.get(), 1, &port), "there is no port");
	path.dlid = port.lid;
	path.port_num = 1;
	return own(ibv_create_ah(pd.get(), &path), ibv_destroy_ah);
}

// Sends a datagram to itself, and throws what arrived through the destructors of its objects.
void echo(std::vector<uint8_t> bytes)
{
	const uint32_t length = bytes.size();

	bytes.resize(2 * length + grh_size);
	const auto mr =
		own(ibv_reg_mr(pd.get(), bytes.data(), bytes.size(), IBV_ACCESS_LOCAL_WRITE),
		    ibv_dereg_mr);
	const auto cq = own(ibv_create_cq(context.get(), 2, nullptr, nullptr, 0), ibv_destroy_cq);
	const auto qp = datagram_qp(cq.get());
	const auto ah = own_address();
	ibv_sge source{ reinterpret_cast<uintptr_t>(bytes.data()), length, mr->lkey };
	ibv_sge sink{ source.addr + length, uint32_t(length + grh_size), mr->lkey };
	ibv_recv_wr recv{ 0, nullptr, &sink, 1 }, *bad_recv;
	ibv_send_wr send{}, *bad_send;
	ibv_wc wc{};

	send.sg_list = &source;
	send.num_sge = 1;
	send.opcode = IBV_WR_SEND;
	send.wr.ud = { ah.get(), qp->qp_num, qkey };
	require(!ibv_post_recv(qp.get(), &recv, &bad_recv), "the receive was refused");
	require(!ibv_post_send(qp.get(), &send, &bad_send), "the send was refused");
	for (int done = 0; done < 2; done += ibv_poll_cq(cq.get(), 1, &wc))
		require(wc.status == IBV_WC_SUCCESS, "a request failed");
	throw std::vector<uint8_t>(bytes.end() - length, bytes.end());
}

} // namespace

int main()
{
	std::vector<uint8_t> message(1000);

	std::iota(message.begin(), message.end(), 1);
	try {
		std::async(std::launch::async, echo, message).get();
	} catch (const std::vector<uint8_t> &arrived) {
		return arrived != message;
	} catch (const std::exception &error) {
		std::cerr << error.what() << '\n';
	}
	return 1;
}
