// Restartable sequences, which the C library registers in every thread, and barriers across CPUs.
#include "abi.h"
#include <linux/membarrier.h>
#include <sys/rseq.h>

#define STRING(macro) QUOTED(macro)
#define QUOTED(text) #text
enum { AREA_SIZE = 32 };

static volatile struct rseq *area(void) {
    return (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
}

// Enters a section that reads the byte and then spins, so that only an abort leads out of it.
__attribute__((noinline)) static void spin_until_aborted(const char *byte) {
    struct rseq_cs section = {0};
#ifdef __x86_64__
    __asm__ volatile("lea 1f(%%rip), %%rax; mov %%rax, 8(%0); movq $2f - 1f, 16(%0);"
                     "lea 3f(%%rip), %%rax; mov %%rax, 24(%0); mov %0, (%1);"
                     "1: mov (%2), %%al; jmp 1b; 2: .long " STRING(RSEQ_SIG) "; 3: movq $0, (%1)" ::"r"(&section),
                     "r"(&area()->rseq_cs), "r"(byte)
                     : "rax", "memory");
#else
    __asm__ volatile("adr x9, 1f; mov x10, #8; stp x9, x10, [%0, #8]; adr x9, 3f; str x9, [%0, #24]; str %0, [%1];"
                     "1: ldrb w9, [%2]; b 1b; .inst " STRING(RSEQ_SIG_CODE) "; 3: str xzr, [%1]" ::"r"(&section),
                     "r"(&area()->rseq_cs), "r"(byte)
                     : "x9", "x10", "memory");
#endif
}

static long rseq(volatile void *address, int flags, unsigned signature) {
    return syscall(SYS_rseq, address, AREA_SIZE, flags, signature);
}

static void *check_each_cpu(void *unused) {
    for (int cpu = get_nprocs() - 1; cpu >= 0; cpu--) {
        pin_to_cpu(cpu);
        EQUAL(area()->cpu_id, cpu);
        EQUAL(area()->cpu_id_start, cpu);
    }
    return unused;
}

CASE(the_area_names_the_cpu_in_threads_and_children) {
    CHECK(__rseq_size >= 20);
    check_each_cpu(NULL);
    join_thread(start_thread(check_each_cpu, NULL));
    IN_CHILD(check_each_cpu(NULL));
}

CASE(a_thread_has_one_area_at_a_time) {
    static struct rseq other;
    FAILS(rseq(area(), 0, RSEQ_SIG), EBUSY);
    FAILS(rseq(&other, 0, RSEQ_SIG), EINVAL);
    FAILS(rseq(area(), RSEQ_FLAG_UNREGISTER, 1), EPERM);
    OK(rseq(area(), RSEQ_FLAG_UNREGISTER, RSEQ_SIG));
    EQUAL((int)area()->cpu_id, RSEQ_CPU_ID_UNINITIALIZED);
    FAILS(rseq((char *)&other + 8, 0, RSEQ_SIG), EINVAL);
    OK(rseq(area(), 0, RSEQ_SIG + 1));
    DIES(SIGSEGV, start_ticks(count_signal, 0); spin_until_aborted(""));
}

static atomic_int aborts;

static void *be_aborted_repeatedly(void *unused) {
    for (;; aborts++) spin_until_aborted("");
    return unused;
}

CASE(a_section_is_left_for_a_signal_a_fault_or_a_preemption) {
    start_ticks(count_signal, 0);
    spin_until_aborted("");
    stop_ticks();
    handle(SIGSEGV, count_signal, SA_RESETHAND);
    while (caught[SIGSEGV] == 0) spin_until_aborted(NULL);
    pin_to_cpu(0);
    start_thread(be_aborted_repeatedly, NULL);
    while (aborts < 3) usleep(1000);
}

static long membarrier(int command, int flags) {
    return syscall(SYS_membarrier, command, flags, 0);
}

CASE(a_private_barrier_needs_registering_and_can_abort_sections) {
    const int commands[] = {MEMBARRIER_CMD_PRIVATE_EXPEDITED, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
                            MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ};
    for (int index = 0; index < COUNT(commands); index++) {
        CHECK(OK(membarrier(MEMBARRIER_CMD_QUERY, 0)) & commands[index]);
        FAILS(membarrier(commands[index], 0), EPERM);
        EQUAL(membarrier(commands[index] << 1, 0), 0);
        IN_CHILD(EQUAL(membarrier(commands[index], 0), 0));
    }
    EQUAL(membarrier(MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0), 0);
    FAILS(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED, MEMBARRIER_CMD_FLAG_CPU), EINVAL);
    FAILS(membarrier(3, 0), EINVAL);
    start_thread(be_aborted_repeatedly, NULL);
    while (aborts < 3) OK(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED_RSEQ, 0));
}
