// Clocks and the vDSO. Cases compare the guest's clocks with each other, and never bound how long a step takes.
#include "abi.h"

static long nanoseconds_by_call(clockid_t clock) {
    struct timespec now;
    OK(syscall(SYS_clock_gettime, clock, &now));
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#ifdef __x86_64__
#define VDSO_PREFIX "__vdso_"
#define VDSO_VERSION "LINUX_2.6"
#else
#define VDSO_PREFIX "__kernel_"
#define VDSO_VERSION "LINUX_2.6.39"
#endif

// The vDSO's function of this name, which must have the version that Linux gives it.
static void *vdso_function(const char *name) {
    char *image = (char *)getauxval(AT_SYSINFO_EHDR);
    CHECK(image && memcmp(image, ELFMAG, SELFMAG) == 0);
    const Elf64_Phdr *segment = (void *)(image + ((Elf64_Ehdr *)image)->e_phoff);
    while (segment->p_type != PT_DYNAMIC) segment++;
    const char *strings = NULL;
    const Elf64_Sym *symbols = NULL;
    const Elf64_Half *versions = NULL;
    const Elf64_Verdef *definition = NULL;
    for (const Elf64_Dyn *entry = (void *)(image + segment->p_offset); entry->d_tag != DT_NULL; entry++) {
        void *place = image + entry->d_un.d_ptr;
        if (entry->d_tag == DT_STRTAB) strings = place;
        if (entry->d_tag == DT_SYMTAB) symbols = place;
        if (entry->d_tag == DT_VERSYM) versions = place;
        if (entry->d_tag == DT_VERDEF) definition = place;
    }
    // The strings follow the symbols.
    for (long index = 0; (char *)(symbols + index + 1) <= strings; index++) {
        if (strcmp(strings + symbols[index].st_name, formatted(VDSO_PREFIX "%s", name)) != 0) continue;
        while (definition->vd_ndx != versions[index]) definition = (void *)((char *)definition + definition->vd_next);
        SAME_TEXT(strings + ((Elf64_Verdaux *)((char *)definition + definition->vd_aux))->vda_name, VDSO_VERSION);
        return image + symbols[index].st_value;
    }
    fail(HERE, "the vDSO lacks %s", name);
}

CASE(the_vdso_has_each_function_under_its_version) {
    CHECK(vdso_function("clock_gettime") && vdso_function("gettimeofday"));
    struct timespec by_vdso, by_call;
    EQUAL(((int (*)(int, void *))vdso_function("clock_getres"))(CLOCK_MONOTONIC, &by_vdso), 0);
    OK(syscall(SYS_clock_getres, CLOCK_MONOTONIC, &by_call));
    EQUAL(by_vdso.tv_nsec, by_call.tv_nsec);

    long (*random_bytes)(void *, long, int, void *, long) = vdso_function("getrandom");
    unsigned state_kind[16];
    long values[2] = {0};
    EQUAL(random_bytes(NULL, 0, 0, state_kind, -1), 0);
    void *state = MAP(PAGE, state_kind[1], state_kind[2], -1, 0);
    EQUAL(random_bytes(values, sizeof values, 0, state, state_kind[0]), sizeof values);
    CHECK(values[0] != values[1]);
#ifdef __x86_64__
    CHECK(vdso_function("time"));
    unsigned cpu, node;
    pin_to_cpu(get_nprocs() - 1);
    EQUAL(((long (*)(void *, void *))vdso_function("getcpu"))(&cpu, &node), 0);
    CHECK(cpu == get_nprocs() - 1U && node == 0);
#else
    CHECK(vdso_function("rt_sigreturn"));
#endif
}

CASE(the_vdso_and_the_system_call_agree) {
    const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC,        CLOCK_MONOTONIC_RAW,
                                CLOCK_BOOTTIME, CLOCK_MONOTONIC_COARSE, CLOCK_REALTIME_COARSE};
    for (int index = 0; index < COUNT(clocks); index++)
        for (int round = 0; round < 100; round++) {
            long before = nanoseconds(clocks[index]), by_call = nanoseconds_by_call(clocks[index]);
            BETWEEN(by_call, before, nanoseconds(clocks[index]));
        }
    struct timespec resolution;
    OK(clock_getres(CLOCK_MONOTONIC, &resolution));
    CHECK(resolution.tv_sec == 0 && resolution.tv_nsec > 0);
    FAILS(clock_gettime(99, &resolution), EINVAL);
}

CASE(all_views_of_the_date_agree) {
    long before = nanoseconds(CLOCK_REALTIME_COARSE);
    struct timeval now;
    OK(gettimeofday(&now, NULL));
    time_t seconds = time(NULL);
    long after = nanoseconds(CLOCK_REALTIME);
    BETWEEN(now.tv_sec * 1000000 + now.tv_usec, before / 1000, after / 1000);
    BETWEEN(seconds, before / 1000000000, after / 1000000000);
    const time_t start_of_2020 = 1577836800;
    BETWEEN(seconds, start_of_2020, LONG_MAX);
}

CASE(time_never_runs_backwards_across_cpus) {
    long last = 0;
    int cpus = get_nprocs();
    for (int round = 0; round < 100; round++) {
        pin_to_cpu(round % cpus);
        long now = nanoseconds(CLOCK_MONOTONIC);
        BETWEEN(now, last, LONG_MAX);
        last = now;
    }
}

CASE(a_sleep_never_ends_before_its_deadline) {
    const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_REALTIME};
    for (int index = 0; index < COUNT(clocks); index++) {
        long deadline = nanoseconds(clocks[index]) + 5000000;
        EQUAL(clock_nanosleep(clocks[index], 0, &(struct timespec){0, 5000000}, NULL), 0);
        BETWEEN(nanoseconds(clocks[index]), deadline, LONG_MAX);
        deadline = nanoseconds(clocks[index]) + 5000000;
        struct timespec absolute = {deadline / 1000000000, deadline % 1000000000};
        EQUAL(clock_nanosleep(clocks[index], TIMER_ABSTIME, &absolute, NULL), 0);
        BETWEEN(nanoseconds(clocks[index]), deadline, LONG_MAX);
    }
    FAILS(nanosleep(&(struct timespec){0, 1000000000}, NULL), EINVAL);
    FAILS(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
    start_ticks(count_signal, 0);
    FAILS(nanosleep(&(struct timespec){LONG_MAX, 999999999}, NULL), EINTR);
}

static void *use_cpu(void *unused) {
    while (nanoseconds(CLOCK_THREAD_CPUTIME_ID) < 20000000) continue;
    return unused;
}

CASE(the_process_clock_adds_up_its_threads) {
    join_thread(start_thread(use_cpu, NULL));
    long own = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    BETWEEN(nanoseconds(CLOCK_PROCESS_CPUTIME_ID), own + 20000000, LONG_MAX);
}
