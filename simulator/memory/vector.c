// SPDX-License-Identifier: MIT
/* Turns two lists into the vectors of process_vm_writev(). */
#include "simulator/memory/vector.h"

#include <sys/param.h>
#include <sys/uio.h>

#include "simulator/observe/report/memcheck.h"
#include "simulator/runtime/system.h"

uint32_t dma_write_each(const struct dma_list *to, const struct dma_list *from)
{
	struct iovec local[2 * DMA_MAX_PIECES], remote[DMA_MAX_PIECES];
	const struct dma_piece *source = from->pieces;
	const int saved_errno = errno;
	unsigned long locals = 0, count = 0, whole = 0;
	long copied;

	for (; count < to->count && dma_needs_call(to, &to->pieces[count]); count++) {
		const struct dma_piece *target = &to->pieces[count];
		struct iovec *last;
		uint32_t left = target->length, tail;

		remote[count] = (struct iovec){ as_pointer(target->address), left };
		do {
			last = &local[locals++];
			*last = (struct iovec){ source->mapped ?: as_pointer(source->address),
						source->length };
			left -= source++->length;
		} while (left);
		/* Linux copies one local vector after the other, which puts the last store last. */
		tail = last_store_size(target->address + target->length - last->iov_len,
				       last->iov_len);
		if (tail < last->iov_len) {
			last->iov_len -= tail;
			local[locals++] =
				(struct iovec){ (uint8_t *)last->iov_base + last->iov_len, tail };
		}
	}
	VALGRIND_DISABLE_ERROR_REPORTING;
	copied = count ? syscall(SYS_process_vm_writev, (long)to->space->task, local, locals,
				 remote, count, 0L)
		       : 0;
	VALGRIND_ENABLE_ERROR_REPORTING;
	errno = saved_errno;
	while (whole < count && copied >= (long)remote[whole].iov_len)
		copied -= (long)remote[whole++].iov_len;
	return whole;
}
