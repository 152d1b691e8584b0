// What a handler is told of a trap, the stacks that it may run on, and what programs read from the CPU directly.
#include "abi.h"
#include <fenv.h>

#define AUTODISARM (1U << 31)

static siginfo_t last_info;
static mcontext_t last_context;
static sigjmp_buf recovery;

static void record_and_recover(int signal, siginfo_t *info, void *context) {
    last_info = *info;
    last_context = ((ucontext_t *)context)->uc_mcontext;
    siglongjmp(recovery, signal);
}

#define TRAPS(statement, signal, code)                                                                                 \
    do {                                                                                                               \
        last_info = (siginfo_t){0};                                                                                    \
        handle_with_info(signal, record_and_recover, 0);                                                               \
        if (sigsetjmp(recovery, true) == 0) statement;                                                                 \
        EQUAL(last_info.si_signo, signal);                                                                             \
        EQUAL(last_info.si_code, code);                                                                                \
    } while (0)

static stack_t stack_in_handler;

static void look_at_stack(int signal) {
    OK(sigaltstack(NULL, &stack_in_handler));
    count_signal(signal);
}

CASE(a_stack_can_disarm_itself_for_the_length_of_a_handler) {
    stack_t stack = {.ss_sp = PRIVATE_MEMORY(16 * PAGE), .ss_size = 16 * PAGE, .ss_flags = AUTODISARM}, after;
    OK(sigaltstack(&stack, NULL));
    handle(SIGUSR1, look_at_stack, SA_ONSTACK);
    OK(raise(SIGUSR1));
    EQUAL(stack_in_handler.ss_flags, SS_DISABLE);
    OK(sigaltstack(NULL, &after));
    CHECK(after.ss_sp == stack.ss_sp && after.ss_flags == stack.ss_flags);
}

static void raise_again(int signal) {
    raise(signal);
}

CASE(the_least_stack_holds_a_frame_and_overflowing_it_is_fatal) {
    long size = getauxval(AT_MINSIGSTKSZ) + PAGE / 8;
    char *memory = PRIVATE_MEMORY(16 * PAGE);
    OK(sigaltstack(&(stack_t){.ss_sp = memory + PAGE, .ss_size = size}, NULL));
    handle(SIGUSR1, count_signal, SA_ONSTACK);
    OK(raise(SIGUSR1));
    EQUAL(caught[SIGUSR1], 1);
    FILLED(memory, 0, PAGE);
    OK(mprotect(memory, PAGE, PROT_NONE));
    DIES(SIGSEGV, handle(SIGUSR1, raise_again, SA_ONSTACK | SA_NODEFER); raise(SIGUSR1));
}

CASE(no_core_file_means_no_core_bit) {
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    siginfo_t info;
    OK(waitid(P_PID, FORK(abort()), &info, WEXITED));
    CHECK(info.si_code == CLD_KILLED && info.si_status == SIGABRT);
}

#ifdef __x86_64__
#include <asm/prctl.h>

CASE(each_trap_has_its_code_and_number) {
    static char *volatile page;
    page = MAP(PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TRAPS(BYTE(page + 1) = 1, SIGSEGV, SEGV_ACCERR);
    const greg_t *saved = last_context.gregs;
    CHECK(saved[REG_TRAPNO] == 14 && saved[REG_ERR] & 2 && saved[REG_CR2] == (long)page + 1);
    TRAPS(__asm__ volatile("ud2"), SIGILL, ILL_ILLOPN);
    CHECK(saved[REG_TRAPNO] == 6 && last_info.si_addr == (void *)saved[REG_RIP]);
    TRAPS(__asm__ volatile("int3"), SIGTRAP, SI_KERNEL);
    TRAPS(__asm__ volatile("hlt"), SIGSEGV, SI_KERNEL);
    TRAPS(__asm__ volatile("pushf; orl $0x100, (%rsp); popf; nop; nop"), SIGTRAP, TRAP_TRACE);
    TRAPS(__asm__ volatile("xor %%ecx, %%ecx; div %%ecx" :: : "rax", "rcx", "rdx"), SIGFPE, FPE_INTDIV);
    static const uint16_t division_traps = 0x37f & ~FE_DIVBYZERO;
    TRAPS(__asm__ volatile("fldcw %0; fldz; fld1; fdiv %%st(1), %%st; fwait" ::"m"(division_traps)), SIGFPE,
          FPE_FLTDIV);
}

static void spoil_frame(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    ((ucontext_t *)context)->uc_mcontext.fpregs = (void *)8;
}

static void *check_second_base(void *expected) {
    long value;
    __asm__ volatile("mov %%gs:0, %0" : "=r"(value));
    EQUAL(value, expected);
    return NULL;
}

CASE(a_thread_keeps_its_second_segment_base) {
    static long values[] = {11, 22};
    unsigned long found;
    pin_to_cpu(0);
    OK(syscall(SYS_arch_prctl, ARCH_SET_GS, values));
    join_thread(start_thread(check_second_base, (void *)11));
    IN_CHILD(OK(syscall(SYS_arch_prctl, ARCH_SET_GS, values + 1)); check_second_base((void *)22));
    check_second_base((void *)11);
    OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &found));
    EQUAL(found, values);
    FAILS(syscall(SYS_arch_prctl, ARCH_SET_GS, -1L), EPERM);
    EQUAL(syscall(SYS_arch_prctl, ARCH_GET_CPUID, 0), 1);
    OK(syscall(SYS_arch_prctl, ARCH_GET_XCOMP_SUPP, &found));
    EQUAL(found & 7, 7);
}
#else
CASE(each_trap_has_its_code_and_syndrome) {
    static char *volatile page;
    page = MAP(PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TRAPS(BYTE(page + 1) = 1, SIGSEGV, SEGV_ACCERR);
    const struct esr_context *record = (void *)(last_context.__reserved + sizeof(struct fpsimd_context));
    CHECK(last_context.fault_address == (unsigned long)page + 1 && record->head.magic == ESR_MAGIC);
    CHECK(record->esr >> 26 == 0x24 && record->esr & 1 << 6);
    TRAPS(__asm__ volatile("udf #0"), SIGILL, ILL_ILLOPC);
    CHECK(last_info.si_addr == (void *)last_context.pc && record->head.magic == 0);
    TRAPS(__asm__ volatile("brk #0"), SIGTRAP, TRAP_BRKPT);
    TRAPS(__asm__ volatile("ldxr x9, [%0]" ::"r"(page + 1) : "x9"), SIGBUS, BUS_ADRALN);
    EQUAL(last_info.si_addr, page + 1);
}

static void spoil_frame(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    ((ucontext_t *)context)->uc_mcontext.pstate |= 5;
}

#define READ(name)                                                                                                     \
    ({                                                                                                                 \
        unsigned long value;                                                                                           \
        __asm__ volatile("mrs %0, " name : "=r"(value));                                                               \
        value;                                                                                                         \
    })

CASE(a_program_reads_the_counter_the_caches_and_the_features) {
    CHECK(getauxval(AT_HWCAP) & HWCAP_CPUID);
    CHECK(READ("midr_el1") >> 24 != 0 && READ("cntfrq_el0") > 0 && READ("ctr_el0") >> 31);
    EQUAL(READ("mpidr_el1"), 1UL << 31);
    EQUAL(READ("id_aa64pfr0_el1") & 0xffff, 0x11);
    EQUAL((READ("id_aa64isar0_el1") >> 16 & 0xf) != 0, (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0);
    for (unsigned long start = READ("cntvct_el0"); READ("cntvct_el0") == start;) continue;
    char *page = memset(PRIVATE_MEMORY(PAGE), 1, PAGE);
    __asm__ volatile("dc zva, %0; dc cvau, %0; dc civac, %0; ic ivau, %0" ::"r"(page) : "memory");
    FILLED(page, 0, 4 << (READ("dczid_el0") & 0xf));
}
#endif

CASE(returning_from_a_spoilt_frame_is_fatal) {
    DIES(SIGSEGV, handle_with_info(SIGUSR1, spoil_frame, 0); raise(SIGUSR1));
}
