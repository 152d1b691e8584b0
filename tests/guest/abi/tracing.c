// Tracing: stops, what a tracer may do at them, and who may trace.
#include "abi.h"
#include <sys/ptrace.h>
#include <sys/user.h>

#ifdef __x86_64__
#define PROGRAM_COUNTER rip
#define RESULT rax
static const unsigned char breakpoint[] = {0xcc};
#else
#define PROGRAM_COUNTER pc
#define RESULT regs[0]
static const unsigned char breakpoint[] = {0, 0, 0x20, 0xd4};
#endif

#define AT_CALL (SIGTRAP | 0x80)
#define EVENT(name) (SIGTRAP | PTRACE_EVENT_##name << 8)
#define TRAPS(thread, code) EQUAL(status_of_next(thread), (code) << 8 | 0x7f)
#define REQUEST(name, thread, address, data)                                                                           \
    OK(ptrace(PTRACE_##name, thread, (void *)(long)(address), (void *)(long)(data)))

// Yields a child that is traced with the options, and has stopped before the statements.
#define TRACED(options, ...)                                                                                           \
    ({                                                                                                                 \
        pid_t traced = FORK(REQUEST(TRACEME, 0, 0, 0); OK(kill(getpid(), SIGSTOP)); __VA_ARGS__);                      \
        TRAPS(traced, SIGSTOP);                                                                                        \
        REQUEST(SETOPTIONS, traced, 0, options);                                                                       \
        traced;                                                                                                        \
    })

static int status_of_next(pid_t thread) {
    int status;
    EQUAL(waitpid(thread, &status, __WALL), thread);
    return status;
}

static long message_of(pid_t thread) {
    long message;
    REQUEST(GETEVENTMSG, thread, 0, &message);
    return message;
}

static struct user_regs_struct registers_of(pid_t thread) {
    struct user_regs_struct registers;
    struct iovec buffer = {&registers, sizeof registers};
    REQUEST(GETREGSET, thread, NT_PRSTATUS, &buffer);
    EQUAL(buffer.iov_len, sizeof registers);
    return registers;
}

static void set_registers(pid_t thread, struct user_regs_struct registers) {
    REQUEST(SETREGSET, thread, NT_PRSTATUS, (&(struct iovec){&registers, sizeof registers}));
}

static struct __ptrace_syscall_info next_call_stop(pid_t thread) {
    struct __ptrace_syscall_info info;
    REQUEST(SYSCALL, thread, 0, 0);
    TRAPS(thread, AT_CALL);
    REQUEST(GET_SYSCALL_INFO, thread, sizeof info, &info);
    return info;
}

CASE(a_tracer_sees_and_changes_signals) {
    handle(SIGUSR2, count_signal, 0);
    pid_t child = TRACED(0, OK(raise(SIGTERM)); OK(raise(SIGWINCH)); _exit(caught[SIGUSR2]));
    EQUAL(labelled_number(formatted("/proc/%d/status", child), "TracerPid:"), getpid());
    CONTAINS(contents(formatted("/proc/%d/stat", child)), ") t ");
    FAILS(ptrace(PTRACE_CONT, child, NULL, 65L), EIO);
    REQUEST(CONT, child, 0, 0);
    siginfo_t info;
    OK(waitid(P_PID, child, &info, WEXITED | WSTOPPED));
    CHECK(info.si_code == CLD_TRAPPED && info.si_status == SIGTERM);
    REQUEST(GETSIGINFO, child, 0, &info);
    CHECK(info.si_signo == SIGTERM && info.si_code == SI_TKILL && info.si_pid == child);
    REQUEST(CONT, child, 0, 0);
    TRAPS(child, SIGWINCH);
    long mask = 1 << (SIGHUP - 1);
    REQUEST(SETSIGMASK, child, 8, &mask);
    CONTAINS(contents(formatted("/proc/%d/status", child)), "SigBlk:\t0000000000000001");
    REQUEST(DETACH, child, 0, SIGUSR2);
    EXITS(child, 1);
}

CASE(a_tracer_sees_calls_and_changes_their_results) {
    pid_t child = TRACED(PTRACE_O_TRACESYSGOOD, _exit(syscall(SYS_close, 777)));
    struct __ptrace_syscall_info info = next_call_stop(child);
    CHECK(info.op == PTRACE_SYSCALL_INFO_ENTRY && info.entry.nr == SYS_close && info.entry.args[0] == 777);
    info = next_call_stop(child);
    CHECK(info.op == PTRACE_SYSCALL_INFO_EXIT && info.exit.rval == -EBADF && info.exit.is_error);
    struct user_regs_struct registers = registers_of(child);
    EQUAL(registers.PROGRAM_COUNTER, info.instruction_pointer);
    registers.RESULT = 42;
    set_registers(child, registers);
    REQUEST(CONT, child, 0, 0);
    EXITS(child, 42);
}

static volatile long variable = 1;

__attribute__((noinline)) static int read_variable(void) {
    return variable;
}

CASE(a_tracer_sets_a_breakpoint_and_steps) {
    pid_t child = TRACED(0, _exit(read_variable()));
    long code = REQUEST(PEEKTEXT, child, read_variable, 0), patched = code;
    memcpy(&patched, breakpoint, sizeof breakpoint);
    REQUEST(POKETEXT, child, read_variable, patched);
    FAILS(ptrace(PTRACE_PEEKDATA, child, NULL, NULL), EIO);
    REQUEST(CONT, child, 0, 0);
    TRAPS(child, SIGTRAP);
    REQUEST(POKETEXT, child, read_variable, code);
    REQUEST(POKEDATA, child, &variable, 9);
    struct user_regs_struct registers = registers_of(child);
    registers.PROGRAM_COUNTER = (long)read_variable;
    set_registers(child, registers);
    REQUEST(SINGLESTEP, child, 0, 0);
    TRAPS(child, SIGTRAP);
    BETWEEN(registers_of(child).PROGRAM_COUNTER - (long)read_variable, 1, 15);
    REQUEST(CONT, child, 0, 0);
    EXITS(child, 9);
}

static void *exec_in_thread(void *unused) {
    OK(execl(self_path, "name", "--helper=print", NULL));
    return unused;
}

CASE(a_tracer_follows_children_threads_and_programs) {
    const int options = PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    mask_signal(SIG_BLOCK, SIGCHLD);
    pid_t child = TRACED(options, EXITS(FORK(_exit(3)), 3); join_thread(start_thread(exec_in_thread, NULL)));
    REQUEST(CONT, child, 0, 0);
    TRAPS(child, EVENT(FORK));
    pid_t grandchild = message_of(child);
    TRAPS(grandchild, SIGSTOP);
    REQUEST(CONT, grandchild, 0, 0);
    EQUAL(status_of_next(grandchild), W_EXITCODE(3, 0));
    REQUEST(CONT, child, 0, 0);
    TRAPS(child, EVENT(CLONE));
    pid_t thread = message_of(child);
    TRAPS(thread, SIGSTOP);
    REQUEST(CONT, child, 0, 0);
    REQUEST(CONT, thread, 0, 0);
    TRAPS(child, EVENT(EXEC));
    EQUAL(message_of(child), thread);
    REQUEST(SETOPTIONS, child, 0, PTRACE_O_TRACEEXIT);
    REQUEST(CONT, child, 0, 0);
    TRAPS(child, EVENT(EXIT));
    REQUEST(CONT, child, 0, 0);
    EXITS(child, 0);
    FAILS(waitpid(-1, NULL, __WALL), ECHILD);
}

CASE(a_seized_process_is_interrupted_listened_to_and_let_go) {
    struct pipe pipe = make_pipe(0);
    pid_t child = FORK(READS(pipe.reader, "data"));
    let_others_block();
    REQUEST(SEIZE, child, 0, 0);
    FAILS(ptrace(PTRACE_SEIZE, child, NULL, NULL), EPERM);
    FAILS(ptrace(PTRACE_CONT, child, NULL, NULL), ESRCH);
    REQUEST(INTERRUPT, child, 0, 0);
    TRAPS(child, EVENT(STOP));
    OK(kill(child, SIGSTOP));
    REQUEST(CONT, child, 0, 0);
    TRAPS(child, SIGSTOP);
    REQUEST(CONT, child, 0, SIGSTOP);
    TRAPS(child, SIGSTOP | PTRACE_EVENT_STOP << 8);
    REQUEST(LISTEN, child, 0, 0);
    FAILS(ptrace(PTRACE_CONT, child, NULL, NULL), ESRCH);
    OK(kill(child, SIGCONT));
    TRAPS(child, EVENT(STOP));
    REQUEST(DETACH, child, 0, 0);
    WRITES(pipe.writer, "data");
    EXITS(child, 0);
}

CASE(a_tracers_end_frees_or_kills_its_tracees) {
    struct pipe pipe = make_pipe(0);
    pid_t freed = FORK(await(pipe)), killed = FORK(sleep_forever());
    IN_CHILD(become_user(); FAILS(ptrace(PTRACE_ATTACH, freed, NULL, NULL), EPERM));
    FAILS(ptrace(PTRACE_ATTACH, getpid(), NULL, NULL), EPERM);
    IN_CHILD(REQUEST(ATTACH, freed, 0, 0); TRAPS(freed, SIGSTOP); REQUEST(SEIZE, killed, 0, PTRACE_O_EXITKILL));
    notify(pipe);
    EXITS(freed, 0);
    KILLED(killed, SIGKILL);
}

HELPER(exit_with_privilege) {
    return geteuid() == 0;
}

CASE(a_program_gains_no_privilege_under_an_ordinary_tracer) {
    int copy = make_file("program", ""), original = OK(open(self_path, O_RDONLY));
    while (OK(sendfile(copy, original, NULL, GIB)) > 0) continue;
    OK(fchmod(copy, 04755));
    OK(close(copy));
    become_user();
    pid_t child = TRACED(0, OK(execl("./program", "name", "--helper=exit_with_privilege", NULL)));
    REQUEST(CONT, child, 0, 0);
    TRAPS(child, SIGTRAP);
    REQUEST(CONT, child, 0, 0);
    EXITS(child, 0);
}

CASE(a_signal_outlives_a_tracer_that_never_took_it) {
    pid_t tracee = FORK(sleep_forever());
    IN_CHILD({
        REQUEST(SEIZE, tracee, 0, 0);
        OK(kill(tracee, SIGTERM));
        OK(waitid(P_PID, tracee, &(siginfo_t){0}, WSTOPPED | WNOWAIT | __WALL));
    });
    KILLED(tracee, SIGTERM);
}
