// Every register survives signal handlers and preemption.
#include "registers.h"

atomic_int released;

// Holds values derived from the seed until `released` is set, and checks that each one lasted.
static void *hold_and_check(void *seed) {
    const uint64_t controls[] = CONTROL_VALUES, flags[] = FLAG_VALUES;
    uint64_t value = (long)seed;
    struct registers loaded = {.control = controls[value % 2], .flags = flags[value % 2]}, stored = {0};
    for (int index = 0; index < COUNT(loaded.vectors); index++)
        loaded.vectors[index] = value = value * 0x9e3779b97f4a7c15 + 1;
    for (int index = 0; index < GENERAL_REGISTERS; index++)
        loaded.general[index] = value = value * 0x9e3779b97f4a7c15 + 1;
    hold_registers(&loaded, &stored);
    for (int index = 0; index < COUNT(loaded.vectors); index++)
        check_equal(HERE, formatted("vector word %d", index), stored.vectors[index], loaded.vectors[index]);
    for (int index = 0; index < GENERAL_REGISTERS; index++)
        check_equal(HERE, formatted("general register %d", index), stored.general[index], loaded.general[index]);
    EQUAL(stored.control, loaded.control);
    EQUAL(stored.flags, loaded.flags);
    return NULL;
}

static void overwrite_registers(int signal) {
    if (released) return;
    released = true;
    hold_and_check((void *)7);
    released = ++caught[signal] >= 10;
}

CASE(registers_survive_a_handler) {
    start_ticks(overwrite_registers, 0);
    hold_and_check((void *)2);
}

static void release_on_twentieth_tick(int signal) {
    if (++caught[signal] == 20) released = true;
}

CASE(registers_survive_preemption_by_processes) {
    pin_to_cpu(0);
    pid_t children[3];
    for (long index = 0; index < COUNT(children); index++)
        children[index] = FORK(start_ticks(release_on_twentieth_tick, 0); hold_and_check((void *)index));
    for (int index = 0; index < COUNT(children); index++) EXITS(children[index], 0);
}

CASE(registers_survive_preemption_by_threads_that_make_calls) {
    pthread_t threads[6];
    for (long index = 0; index < COUNT(threads); index++) threads[index] = start_thread(hold_and_check, (void *)index);
    for (int round = 0; round < 5; round++) {
        OK(close(make_file("file", "data")));
        let_others_block();
    }
    released = true;
    for (int index = 0; index < COUNT(threads); index++) join_thread(threads[index]);
}

static void redirect(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
#ifdef __x86_64__
    machine->gregs[REG_RIP] += 2;
    machine->gregs[REG_RAX] += 1;
#else
    machine->pc += 4;
    machine->regs[0] += 1;
#endif
}

CASE(a_handler_can_edit_the_interrupted_context) {
    handle_with_info(SIGILL, redirect, 0);
#ifdef __x86_64__
    long value = 41;
    __asm__ volatile("ud2" : "+a"(value));
#else
    register long value __asm__("x0") = 41;
    __asm__ volatile("udf #0" : "+r"(value));
#endif
    EQUAL(value, 42);
}
