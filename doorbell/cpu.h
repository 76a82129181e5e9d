// SPDX-License-Identifier: MIT
// Chooses the barriers and register stores of this CPU. Each file in cpu/ defines:
//
//   barrier_to_device()      the adapter sees earlier stores to memory before later ones
//   barrier_from_device()    later accesses wait for an earlier load of an ownership mark
//   barrier_before_mmio()    the adapter sees earlier stores to memory before a register store
//   write_combining_flush()  earlier stores leave the CPU before later ones, on any kind of page
//   cpu_relax()              a pause in a spin loop
//   mmio_store32()           one store, whose bytes are those of the value in memory
//   mmio_store64()           the same, only where mmio_has_store64()
//
// Defining DOORBELL_PORTABLE selects plain C11 on any CPU.
#pragma once

#if defined(__x86_64__) && !defined(DOORBELL_PORTABLE)
#include "doorbell/cpu/x86_64.h"
#elif defined(__i386__) && !defined(DOORBELL_PORTABLE)
#include "doorbell/cpu/i386.h"
#elif defined(__aarch64__) && !defined(DOORBELL_PORTABLE)
#include "doorbell/cpu/aarch64.h"
#else
#include "doorbell/cpu/portable.h"
#endif
