// SPDX-License-Identifier: MIT
/*
 * Holds the decoder and the signal frame against the CPU itself: each instruction runs once on
 * ordinary memory and once on a trapped page, and both must leave the same bytes and registers.
 * It needs only libc, so that it can be cross-compiled and run under an emulator.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "simulator/bus/fault.h"
#include "simulator/bus/machine.h"

enum {
	AREA = 512,
	START = 256,
	SKIPPED = 77
};

struct outcome {
	intptr_t moved; /* how far the address register went */
	uint64_t data;	/* the data register afterwards */
};

struct form {
	const char *text;
	struct outcome (*run)(uint8_t *to);
	const char *feature;
};

static uint8_t source[AREA] __attribute__((aligned(64)));
static uint8_t expected[AREA] __attribute__((aligned(64)));
static uint8_t decoded[AREA];
static uint8_t *page;

#if defined(__x86_64__)

/* rdi points at the target and rsi at the source; rax, r9 and xmm1 hold data, and rcx is 3. */
/* The source is odd, so that sil is never the zero that would look like no store. */
#define RUN(name, text)                                                                   \
	static struct outcome name(uint8_t *to)                                           \
	{                                                                                 \
		uint64_t data = 0x8877665544332211, count = 3;                            \
		const uint8_t *from = source + START + 1;                                 \
		uint8_t *address = to;                                                    \
		__asm__ volatile("mov (%%rsi), %%r9; mov %%rdi, %%r12; mov %%rdi, %%r13;" \
				 "movdqu (%%rsi), %%xmm1; movdqu 16(%%rsi), %%xmm9;" text \
				 : "+D"(address), "+S"(from), "+a"(data), "+c"(count)     \
				 :                                                        \
				 : "r9", "r12", "r13", "xmm1", "xmm9", "memory", "cc");   \
		return (struct outcome){ address - to, data + count + (from - source) };  \
	}

#define YMM "vmovdqu (%%rsi), %%ymm1; vmovdqu 32(%%rsi), %%ymm9;"
#define ZMM "vmovdqu64 (%%rsi), %%zmm1; vmovdqu64 64(%%rsi), %%zmm25;"

#define FORMS(X)                                                    \
	X(quad, "mov %%rax, (%%rdi)", "")                           \
	X(dword, "mov %%eax, 0x14(%%rdi)", "")                      \
	X(word, "mov %%r9w, -2(%%rdi)", "")                         \
	X(byte, "mov %%al, (%%r12)", "")                            \
	X(high_byte, "mov %%ah, 1(%%rdi)", "")                      \
	X(low_byte, "mov %%sil, 1(%%rdi)", "")                      \
	X(far, "mov %%r9, 200(%%r13)", "")                          \
	X(indexed, "mov %%r9d, -8(%%r12,%%rcx,8)", "")              \
	X(baseless, "mov %%rax, 8(,%%r12,1)", "")                   \
	X(imm8, "movb $0x81, (%%rdi)", "")                          \
	X(imm16, "movw $0x8182, 2(%%rdi)", "")                      \
	X(imm32, "movl $0x81828384, 4(%%rdi)", "")                  \
	X(imm64, "movq $-2, 8(%%rdi)", "")                          \
	X(exchange, "xchg %%rax, (%%rdi)", "")                      \
	X(exchange16, "xchg %%ax, (%%rdi)", "")                     \
	X(movnti, "movnti %%r9, (%%rdi)", "")                       \
	X(stos, "stosl", "")                                        \
	X(rep_stos, "rep stosq", "")                                \
	X(rep_movsb, "rep movsb", "")                               \
	X(rep_movsw, "rep movsw", "")                               \
	X(backwards, "std; rep movsq; cld", "")                     \
	X(movups, "movups %%xmm9, 1(%%rdi)", "")                    \
	X(movapd, "movapd %%xmm1, (%%rdi)", "")                     \
	X(movss, "movss %%xmm1, (%%rdi)", "")                       \
	X(movsd, "movsd %%xmm9, (%%rdi)", "")                       \
	X(movlps, "movlps %%xmm1, (%%rdi)", "")                     \
	X(movhps, "movhps %%xmm1, (%%rdi)", "")                     \
	X(movd, "movd %%xmm1, (%%rdi)", "")                         \
	X(movq, "movq %%xmm9, (%%rdi)", "")                         \
	X(movdqu, "movdqu %%xmm1, 3(%%rdi)", "")                    \
	X(movntdq, "movntdq %%xmm1, (%%rdi)", "")                   \
	X(movntps, "movntps %%xmm9, (%%rdi)", "")                   \
	X(movbe16, "movbe %%ax, (%%rdi)", "avx2")                   \
	X(movbe32, "movbe %%r9d, (%%rdi)", "avx2")                  \
	X(movbe64, "movbe %%rax, 8(%%rdi)", "avx2")                 \
	X(pextrb, "pextrb $13, %%xmm1, (%%rdi)", "avx2")            \
	X(pextrq, "pextrq $1, %%xmm9, 8(%%rdi)", "avx2")            \
	X(vmovq, "vmovq %%xmm9, (%%r12)", "avx2")                   \
	X(ymm, YMM "vmovdqu %%ymm1, 1(%%rdi)", "avx2")              \
	X(ymm_high, YMM "vmovntdq %%ymm9, 32(%%r13)", "avx2")       \
	X(ymm_clean, "vzeroupper; vmovdqu %%ymm1, (%%rdi)", "avx2") \
	X(ymm_half, YMM "vextracti128 $1, %%ymm9, (%%rdi)", "avx2") \
	X(zmm, ZMM "vmovdqu64 %%zmm1, 64(%%rdi)", "avx512")         \
	X(zmm_high, ZMM "vmovntdq %%zmm25, -64(%%r12)", "avx512")   \
	X(ymm25, ZMM "vmovdqu8 %%ymm25, 32(%%rdi)", "avx512")       \
	X(zmm_half, ZMM "vextracti64x4 $1, %%zmm25, 32(%%rdi)", "avx512")

static bool cpu_has(const char *feature)
{
	if (!strcmp(feature, "avx512"))
		return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
	return !*feature || __builtin_cpu_supports("avx2");
}

#elif defined(__aarch64__)

/* x9 points at the target; x10, x12 and v0 to v3 hold data; x11 is 3 and w13 is -2. */
#define RUN(name, text)                                                                      \
	static struct outcome name(uint8_t *to)                                              \
	{                                                                                    \
		uint8_t *address = to;                                                       \
		__asm__ volatile("mov x9, %0; ldp x10, x12, [%1]; mov x11, 3; mov w13, -2;"  \
				 "ld1 {v0.16b-v3.16b}, [%1];" text "; mov %0, x9"            \
				 : "+r"(address)                                             \
				 : "r"(source)                                               \
				 : "x9", "x10", "x11", "x12", "x13", "v0", "v1", "v2", "v3", \
				   "memory");                                                \
		return (struct outcome){ address - to, 0 };                                  \
	}

#define FORMS(X)                                      \
	X(quad, "str x10, [x9, 32]", "")              \
	X(word, "str w10, [x9, 20]", "")              \
	X(half, "strh w12, [x9, 2]", "")              \
	X(byte, "strb w10, [x9, 5]", "")              \
	X(unscaled, "stur x10, [x9, -3]", "")         \
	X(before, "str x10, [x9, -8]!", "")           \
	X(after, "str w10, [x9], 4", "")              \
	X(indexed, "str x10, [x9, x11, lsl 3]", "")   \
	X(extended, "str w10, [x9, w13, sxtw 2]", "") \
	X(release, "stlr x10, [x9]", "")              \
	X(pair, "stp x10, x12, [x9, -16]!", "")       \
	X(zero_pair, "stp wzr, w12, [x9], 8", "")     \
	X(streaming, "stnp x10, x12, [x9, 16]", "")   \
	X(double, "str d1, [x9, 8]", "")              \
	X(vector, "str q2, [x9, 16]", "")             \
	X(vector_pair, "stp q0, q3, [x9], 32", "")    \
	X(four, "st1 {v0.2d-v3.2d}, [x9], 64", "")    \
	X(one, "st1 {v1.8b}, [x9], x11", "")          \
	X(woven, "st4 {v0.2d-v3.2d}, [x9]", "")       \
	X(woven3, "st3 {v0.4h-v2.4h}, [x9], 24", "")  \
	X(lane, "st1 {v1.d}[1], [x9]", "")            \
	X(lanes, "st2 {v1.s, v2.s}[3], [x9], 8", "")

static bool cpu_has(const char *feature)
{
	return !*feature;
}

#endif

#ifdef FORMS

#define DEFINE(name, text, feature) RUN(run_##name, text)
#define LIST(name, text, feature) { text, run_##name, feature },

FORMS(DEFINE)

static const struct form forms[] = { FORMS(LIST) };

static bool claims(uintptr_t address)
{
	return address - (uintptr_t)page < AREA;
}

static bool serve(uintptr_t address, ucontext_t *context)
{
	/* More than the alternate stack holds. */
	volatile char deep[256 * 1024];
	struct decoded_store store;

	for (size_t i = 0; i < sizeof(deep); i += 1024)
		deep[i] = 0;
	if (machine_take_store(context, address, true, &store))
		return false;
	memcpy(decoded + (store.address - (uintptr_t)page),
	       store.copies ? (const uint8_t *)store.source : store.bytes, store.length);
	return true;
}

static void undecoded(int number)
{
	(void)number;
	puts("not decoded");
	_exit(EXIT_FAILURE);
}

static bool agrees(const struct form *form)
{
	static const uint8_t nothing[AREA];
	struct outcome real, trapped;

	memset(expected, 0, AREA);
	memset(decoded, 0, AREA);
	real = form->run(expected + START);
	trapped = form->run(page + START);
	return real.moved == trapped.moved && real.data == trapped.data &&
	       !memcmp(expected, decoded, AREA) && memcmp(expected, nothing, AREA) != 0;
}

static void use_small_stack(void)
{
	const size_t size = SIGSTKSZ, guard = 1 << 20;
	char *area = mmap(NULL, guard + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct sigaction action = { .sa_handler = undecoded, .sa_flags = SA_ONSTACK };

	if (mprotect(area + guard, size, PROT_READ | PROT_WRITE) ||
	    sigaltstack(&(stack_t){ .ss_sp = area + guard, .ss_size = size }, NULL) ||
	    sigaction(SIGSEGV, &action, NULL))
		abort();
}

int main(void)
{
	static const struct fault_client client = { claims, serve };
	int failures = 0;

	setvbuf(stdout, NULL, _IONBF, 0);
	for (size_t i = 0; i < AREA; i++)
		source[i] = i % 251 + 1;
	page = mmap(NULL, AREA, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	use_small_stack();
	fault_install(&client);
	for (size_t i = 0; i < sizeof(forms) / sizeof(forms[0]); i++) {
		printf("%s: ", forms[i].text);
		if (!cpu_has(forms[i].feature)) {
			printf("this CPU lacks %s\n", forms[i].feature);
		} else if (agrees(&forms[i])) {
			puts("ok");
		} else {
			puts("DIFFERS");
			failures++;
		}
	}
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

#else

int main(void)
{
	puts("the trap bus does not support this CPU");
	return SKIPPED;
}

#endif
