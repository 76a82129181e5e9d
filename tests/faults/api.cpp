// SPDX-License-Identifier: MIT
/* A user's test in C++. It prints what the API says, with and without the simulator. */
#include <softhca.h>

#include <cerrno>
#include <cstring>
#include <iostream>

static void show(const char *call, int64_t result)
{
	const int error = errno;

	std::cout << call << ": ";
	if (result < 0)
		std::cout << strerrorname_np(error) << ", " << softhca_error() << std::endl;
	else
		std::cout << result << std::endl;
}

int main()
{
	show("present", softhca_is_present());
	show("typo", softhca_fault_inject("link-dwon"));
	show("null", softhca_fault_inject(nullptr));

	const int fault = softhca_fault_inject("link-down");

	show("count", softhca_fault_count(fault));
	show("remove", softhca_fault_remove(fault));
	show("again", softhca_fault_remove(fault));
	show("invented", softhca_fault_count(-1));
	softhca_fault_inject("wc-error:nth=5");
}
