// Sending, blocking and handling signals, the calls that they interrupt, and faults.
#include "abi.h"

static siginfo_t last_info;
static sigset_t mask_in_handler;
static sigjmp_buf recovery;

static void record(int signal, siginfo_t *info, void *context) {
    (void)context;
    last_info = *info;
    OK(sigprocmask(SIG_BLOCK, NULL, &mask_in_handler));
    count_signal(signal);
}

static void record_and_recover(int signal, siginfo_t *info, void *context) {
    record(signal, info, context);
    siglongjmp(recovery, 1);
}

static bool is_blocked(int signal) {
    sigset_t mask;
    OK(sigprocmask(SIG_BLOCK, NULL, &mask));
    return sigismember(&mask, signal);
}

static bool is_pending(int signal) {
    sigset_t pending;
    OK(sigpending(&pending));
    return sigismember(&pending, signal);
}

CASE(default_actions_kill_or_ignore) {
    const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGKILL, SIGUSR1, SIGALRM, SIGTERM, SIGSYS, SIGRTMAX};
    for (int index = 0; index < COUNT(fatal); index++) DIES(fatal[index], OK(kill(getpid(), fatal[index])));
    IN_CHILD(OK(raise(SIGCHLD)); OK(raise(SIGURG)); OK(raise(SIGWINCH)); OK(raise(SIGCONT)));
}

CASE(sigkill_and_sigstop_cannot_be_caught_or_blocked) {
    const struct sigaction ignore = {.sa_handler = SIG_IGN};
    FAILS(sigaction(SIGKILL, &ignore, NULL), EINVAL);
    FAILS(sigaction(SIGSTOP, &ignore, NULL), EINVAL);
    mask_signal(SIG_BLOCK, SIGKILL);
    mask_signal(SIG_BLOCK, SIGSTOP);
    CHECK(!is_blocked(SIGKILL) && !is_blocked(SIGSTOP));
    FAILS(kill(getpid(), 65), EINVAL);
    FAILS(syscall(SYS_rt_sigprocmask, 77, &ignore.sa_mask, NULL, 8), EINVAL);
    FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &ignore.sa_mask, NULL, 4), EINVAL);
}

CASE(blocked_signals_wait_and_only_real_time_ones_queue) {
    const int signals[] = {SIGUSR1, SIGRTMIN}, deliveries[] = {1, 3};
    for (int index = 0; index < COUNT(signals); index++) {
        int signal = signals[index];
        handle(signal, count_signal, 0);
        mask_signal(SIG_BLOCK, signal);
        for (int count = 0; count < 3; count++) OK(kill(getpid(), signal));
        CHECK(is_pending(signal) && caught[signal] == 0);
        IN_CHILD(CHECK(is_blocked(signal) && !is_pending(signal)));
        mask_signal(SIG_UNBLOCK, signal);
        EQUAL(caught[signal], deliveries[index]);
    }
}

CASE(ignoring_a_signal_discards_it) {
    mask_signal(SIG_BLOCK, SIGTERM);
    OK(raise(SIGTERM));
    CHECK(is_pending(SIGTERM));
    handle(SIGTERM, SIG_IGN, 0);
    CHECK(!is_pending(SIGTERM));
}

CASE(a_handler_runs_under_its_mask_and_flags) {
    struct sigaction action = {.sa_sigaction = record, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR2);
    OK(sigaction(SIGUSR1, &action, NULL));
    OK(raise(SIGUSR1));
    CHECK(sigismember(&mask_in_handler, SIGUSR1) && sigismember(&mask_in_handler, SIGUSR2));
    CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
    handle_with_info(SIGUSR1, record, SA_NODEFER | SA_RESETHAND);
    OK(raise(SIGUSR1));
    CHECK(!sigismember(&mask_in_handler, SIGUSR1));
    DIES(SIGUSR1, OK(raise(SIGUSR1)));
}

CASE(siginfo_names_the_sender) {
    handle_with_info(SIGUSR1, record, 0);
    pid_t child = FORK(OK(kill(getppid(), SIGUSR1)));
    EXITS(child, 0);
    EQUAL(last_info.si_signo, SIGUSR1);
    EQUAL(last_info.si_code, SI_USER);
    EQUAL(last_info.si_pid, child);
    become_user();
    OK(tgkill(getpid(), gettid(), SIGUSR1));
    EQUAL(last_info.si_code, SI_TKILL);
    EQUAL(last_info.si_uid, USER);
}

static void await_sigchld(pid_t child, int code, int status) {
    sigset_t none;
    sigemptyset(&none);
    FAILS(sigsuspend(&none), EINTR);
    CHECK(is_blocked(SIGCHLD));
    EQUAL(last_info.si_pid, child);
    EQUAL(last_info.si_code, code);
    EQUAL(last_info.si_status, status);
}

CASE(sigsuspend_receives_each_change_of_a_child) {
    handle_with_info(SIGCHLD, record, SA_RESTART);
    mask_signal(SIG_BLOCK, SIGCHLD);
    await_sigchld(FORK(_exit(9)), CLD_EXITED, 9);
    pid_t child = FORK(OK(raise(SIGSTOP)); sleep_forever());
    await_sigchld(child, CLD_STOPPED, SIGSTOP);
    OK(kill(child, SIGCONT));
    await_sigchld(child, CLD_CONTINUED, SIGCONT);
    OK(kill(child, SIGTERM));
    await_sigchld(child, CLD_KILLED, SIGTERM);
}

CASE(sigchld_has_the_childs_times) {
    handle_with_info(SIGCHLD, record, SA_RESTART);
    mask_signal(SIG_BLOCK, SIGCHLD);
    pid_t child = FORK({
        // Linux gives what it has sampled at its ticks, which this clock reads too.
        const clockid_t sampled = ~0u << 3;
        while (nanoseconds(sampled) < 40000000) continue;
        OK(raise(SIGSTOP));
    });
    await_sigchld(child, CLD_STOPPED, SIGSTOP);
    BETWEEN(last_info.si_utime + last_info.si_stime, 2, LONG_MAX);
    OK(kill(child, SIGKILL));
    await_sigchld(child, CLD_KILLED, SIGKILL);
    BETWEEN(last_info.si_utime + last_info.si_stime, 2, LONG_MAX);
}

CASE(sigtimedwait_takes_a_signal_without_a_handler) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    mask_signal(SIG_BLOCK, SIGUSR1);
    FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 1000000}), EAGAIN);
    pid_t child = FORK(let_others_block(); OK(kill(getppid(), SIGUSR1)));
    EQUAL(sigwaitinfo(&set, &last_info), SIGUSR1);
    EQUAL(last_info.si_pid, child);
    CHECK(!is_pending(SIGUSR1));
}

CASE(a_handler_interrupts_blocking_calls) {
    struct pipe pipe = make_pipe(0);
    pid_t child = FORK(sleep_forever());
    char byte;
    start_ticks(count_signal, 0);
    FAILS(read(pipe.reader, &byte, 1), EINTR);
    FAILS(waitpid(child, NULL, 0), EINTR);
    FAILS(pause(), EINTR);
}

static struct pipe released;

static void release_on_third_tick(int signal) {
    if (++caught[signal] == 3) notify(released);
}

CASE(sa_restart_resumes_reads_and_waits_but_not_sleeps) {
    released = make_pipe(0);
    start_ticks(release_on_third_tick, SA_RESTART);
    READS(released.reader, "!");
    pid_t child = FORK(await(released));
    caught[SIGALRM] = 0;
    EQUAL(waitpid(child, NULL, 0), child);
    FAILS(poll(NULL, 0, -1), EINTR);
    FAILS(select(0, NULL, NULL, NULL, NULL), EINTR);
    struct timespec left = {0};
    FAILS(nanosleep(&(struct timespec){1000, 0}, &left), EINTR);
    BETWEEN(left.tv_sec, 1, 1000);
}

CASE(timers_fire_and_report_what_is_left) {
    EQUAL(alarm(1000), 0);
    IN_CHILD(EQUAL(alarm(0), 0));
    BETWEEN(alarm(0), 1, 1000);
    DIES(SIGALRM, OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1000}}, NULL)); sleep_forever());
    start_ticks(count_signal, 0);
    while (caught[SIGALRM] < 5) continue;
    struct itimerval timer;
    OK(getitimer(ITIMER_REAL, &timer));
    EQUAL(timer.it_interval.tv_usec, 5000);
    stop_ticks();
    int fired = caught[SIGALRM];
    let_others_block();
    EQUAL(caught[SIGALRM], fired);
    FAILS(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1000000}}, NULL), EINVAL);
}

static stack_t alternate;

static void check_on_alternate_stack(int signal) {
    stack_t now;
    BETWEEN(&now, alternate.ss_sp, (char *)alternate.ss_sp + alternate.ss_size);
    OK(sigaltstack(NULL, &now));
    EQUAL(now.ss_flags, SS_ONSTACK);
    FAILS(sigaltstack(&alternate, NULL), EPERM);
    if (signal == SIGSEGV) _exit(11);
    count_signal(signal);
}

static void overflow_stack(void) {
    for (;;) BYTE(alloca(PAGE)) = 1;
}

CASE(the_alternate_stack_handles_even_an_overflow) {
    OK(sigaltstack(NULL, &alternate));
    EQUAL(alternate.ss_flags, SS_DISABLE);
    alternate = (stack_t){.ss_sp = PRIVATE_MEMORY(16 * PAGE), .ss_size = 100};
    FAILS(sigaltstack(&alternate, NULL), ENOMEM);
    alternate.ss_size = 16 * PAGE;
    OK(sigaltstack(&alternate, NULL));
    handle(SIGUSR1, check_on_alternate_stack, SA_ONSTACK);
    OK(raise(SIGUSR1));
    EQUAL(caught[SIGUSR1], 1);
    EXITS(FORK(handle(SIGSEGV, check_on_alternate_stack, SA_ONSTACK); overflow_stack()), 11);
    DIES(SIGSEGV, handle(SIGSEGV, count_signal, 0); overflow_stack());
}

#define FAULTS(access, signal, code, address)                                                                          \
    do {                                                                                                               \
        last_info = (siginfo_t){0};                                                                                    \
        if (sigsetjmp(recovery, true) == 0) access;                                                                    \
        EQUAL(last_info.si_signo, signal);                                                                             \
        EQUAL(last_info.si_code, code);                                                                                \
        EQUAL(last_info.si_addr, address);                                                                             \
    } while (0)

CASE(a_fault_reports_its_address_and_cause) {
    handle_with_info(SIGSEGV, record_and_recover, 0);
    handle_with_info(SIGBUS, record_and_recover, 0);
    char *volatile memory = MAP(3 * PAGE, PROT_READ, MAP_SHARED, make_file("file", "data"), 0);
    OK(munmap(memory + 2 * PAGE, PAGE));
    FAULTS(BYTE(memory + 5) = 1, SIGSEGV, SEGV_ACCERR, memory + 5);
    FAULTS((void)BYTE(memory + PAGE + 6), SIGBUS, BUS_ADRERR, memory + PAGE + 6);
    FAULTS((void)BYTE(memory + 2 * PAGE + 7), SIGSEGV, SEGV_MAPERR, memory + 2 * PAGE + 7);
}

static void unprotect(int signal, siginfo_t *info, void *context) {
    record(signal, info, context);
    OK(mprotect((void *)((long)info->si_addr & -PAGE), PAGE, READ_WRITE));
}

CASE(returning_from_a_fault_retries_the_access) {
    char *memory = MAP(PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle_with_info(SIGSEGV, unprotect, 0);
    BYTE(memory + 9) = 'x';
    EQUAL(BYTE(memory + 9), 'x');
    EQUAL(caught[SIGSEGV], 1);
}

CASE(a_crashing_program_dies_alone_with_its_signal) {
    char *volatile null = NULL, *volatile kernel = (char *)0xffff800000001000;
    DIES(SIGSEGV, BYTE(null) = 1);
    DIES(SIGSEGV, (void)BYTE(kernel));
    DIES(SIGSEGV, ((void (*)(void))kernel)());
    DIES(SIGSEGV, mask_signal(SIG_BLOCK, SIGSEGV); BYTE(null) = 1);
    DIES(SIGSEGV, handle(SIGSEGV, SIG_IGN, 0); BYTE(null) = 1);
    DIES(SIGABRT, abort());
#ifdef __x86_64__
    DIES(SIGILL, __asm__ volatile("ud2"));
    DIES(SIGTRAP, __asm__ volatile("int3"));
    DIES(SIGSEGV, __asm__ volatile("cli"));
    DIES(SIGSEGV, __asm__ volatile("inb $0x80, %%al" :: : "rax"));
    DIES(SIGFPE, __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" :: : "rax", "rcx", "rdx"));
    DIES(SIGSEGV, __asm__ volatile("xor %%esp, %%esp; syscall" ::"a"(SYS_rt_sigreturn)));
#else
    DIES(SIGILL, __asm__ volatile("udf #0"));
    DIES(SIGTRAP, __asm__ volatile("brk #0"));
    DIES(SIGILL, __asm__ volatile("mrs x0, ttbr0_el1" :: : "x0"));
    DIES(SIGBUS, ((void (*)(void))((char *)sleep_forever + 1))());
    DIES(SIGSEGV, __asm__ volatile("mov x0, #0; mov sp, x0; mov x8, %0; svc #0" ::"i"(SYS_rt_sigreturn)));
#endif
}
