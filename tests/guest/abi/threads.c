// Threads: what they share, how they wait for each other, and how they end.
#include "abi.h"

enum { THREADS = 6 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long counter;
static atomic_long progress;
static atomic_bool finished;

// Runs the function in several threads at once. Each gets its index and must return it.
static void run_in_threads(void *(*function)(void *)) {
    pthread_t threads[THREADS];
    for (long index = 0; index < THREADS; index++) threads[index] = start_thread(function, (void *)index);
    for (long index = 0; index < THREADS; index++) EQUAL(join_thread(threads[index]), index);
}

static long futex(void *word, int operation, int value, const struct timespec *timeout) {
    return syscall(SYS_futex, word, operation, value, timeout, NULL, FUTEX_BITSET_MATCH_ANY);
}

static void *count_under_mutex(void *index) {
    for (int round = 0; round < 2000; round++) {
        EQUAL(pthread_mutex_lock(&mutex), 0);
        long seen = counter;
        if (round % 100 == 0) sched_yield();
        counter = seen + 1;
        EQUAL(pthread_mutex_unlock(&mutex), 0);
    }
    return index;
}

CASE(a_contended_mutex_excludes) {
    run_in_threads(count_under_mutex);
    EQUAL(counter, THREADS * 2000);
}

static void *take_turns(void *index) {
    EQUAL(pthread_mutex_lock(&mutex), 0);
    for (int round = 0; round < 100; round++) {
        while (counter % THREADS != (long)index) EQUAL(pthread_cond_wait(&changed, &mutex), 0);
        counter++;
        EQUAL(pthread_cond_broadcast(&changed), 0);
    }
    EQUAL(pthread_mutex_unlock(&mutex), 0);
    return index;
}

CASE(a_condition_variable_loses_no_wake_up) {
    run_in_threads(take_turns);
    EQUAL(counter, THREADS * 100);
}

static void *use_thread_storage(void *index) {
    static __thread volatile long own = -1;
    EQUAL(own, -1);
    own = (long)index;
    CHECK(gettid() != getpid());
    OK(access(".", F_OK));
    sched_yield();
    return (void *)own;
}

CASE(short_lived_threads_each_have_their_own_storage) {
    for (int round = 0; round < 25; round++) run_in_threads(use_thread_storage);
}

static void *map_and_use_files(void *index) {
    for (int round = 0; round < 40; round++) {
        char *memory = memset(PRIVATE_MEMORY(2 * PAGE), (long)index, PAGE);
        int file = make_file(formatted("%ld", (long)index), "");
        EQUAL(write(file, memory, PAGE), PAGE);
        EQUAL(pread(file, memory + PAGE, PAGE, 0), PAGE);
        FILLED(memory + PAGE, (long)index, PAGE);
        OK(close(file));
        OK(unlink(formatted("%ld", (long)index)));
        OK(munmap(memory, 2 * PAGE));
    }
    return index;
}

CASE(threads_map_memory_and_open_files_at_once) {
    run_in_threads(map_and_use_files);
}

enum { RACED_PAGES = 48 };
static char *raced;
static pthread_barrier_t barrier;

static void *touch_each_page(void *index) {
    pthread_barrier_wait(&barrier);
    for (long page = 0; page < RACED_PAGES; page++) atomic_fetch_add((atomic_int *)(raced + page * PAGE), 1);
    return index;
}

CASE(racing_faults_on_one_page_lose_no_write) {
    raced = PRIVATE_MEMORY(RACED_PAGES * PAGE);
    EQUAL(pthread_barrier_init(&barrier, NULL, THREADS), 0);
    run_in_threads(touch_each_page);
    pid_t sharer = FORK(sleep_forever());
    run_in_threads(touch_each_page);
    for (long page = 0; page < RACED_PAGES; page++) EQUAL(*(int *)(raced + page * PAGE), 2 * THREADS);
    OK(kill(sharer, SIGKILL));
}

CASE(a_futex_wait_compares_times_out_and_is_interrupted) {
    int word[2] = {1};
    FAILS(futex(word, FUTEX_WAIT_PRIVATE, 0, NULL), EAGAIN);
    FAILS(futex(word, FUTEX_WAIT_PRIVATE, 1, &(struct timespec){0, 5000000}), ETIMEDOUT);
    FAILS(futex(word, FUTEX_WAIT_BITSET_PRIVATE, 1, &(struct timespec){0, 1}), ETIMEDOUT);
    FAILS(futex(word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 1, &(struct timespec){time(NULL), 0}), ETIMEDOUT);
    FAILS(futex(word, FUTEX_WAIT_PRIVATE, 1, &(struct timespec){0, -1}), EINVAL);
    FAILS(futex((char *)word + 1, FUTEX_WAIT_PRIVATE, 1, NULL), EINVAL);
    EQUAL(futex(word, FUTEX_WAKE_PRIVATE, 1, NULL), 0);
    start_ticks(count_signal, 0);
    FAILS(futex(word, FUTEX_WAIT_PRIVATE, 1, NULL), EINTR);
}

CASE(a_shared_futex_is_found_by_its_page_not_its_address) {
    int file = make_filled_file("file", 0, PAGE);
    char *here = MAP(PAGE, READ_WRITE, MAP_SHARED, file, 0), *there = MAP(PAGE, READ_WRITE, MAP_SHARED, file, 0);
    pid_t waiters[] = {FORK(OK(futex(there, FUTEX_WAIT, 0, NULL))), FORK(OK(futex(there, FUTEX_WAIT, 0, NULL)))};
    for (int woken = 0; woken < 2;) {
        let_others_block();
        long count = futex(here, FUTEX_WAKE, 1, NULL);
        BETWEEN(count, 0, 1);
        woken += count;
    }
    EXITS(waiters[0], 0);
    EXITS(waiters[1], 0);
}

static atomic_int handling_thread, waiting_thread;

static void note_thread(int signal) {
    (void)signal;
    handling_thread = gettid();
}

static void *accept_signals(void *unused) {
    mask_signal(SIG_UNBLOCK, SIGUSR2);
    waiting_thread = gettid();
    while (!finished) usleep(1000);
    return unused;
}

CASE(a_signal_goes_to_the_named_or_the_willing_thread) {
    handle(SIGUSR1, note_thread, 0);
    handle(SIGUSR2, note_thread, 0);
    mask_signal(SIG_BLOCK, SIGUSR2);
    pthread_t thread = start_thread(accept_signals, NULL);
    while (!waiting_thread) sched_yield();
    OK(tgkill(getpid(), waiting_thread, SIGUSR1));
    while (!handling_thread) sched_yield();
    EQUAL(atomic_exchange(&handling_thread, 0), waiting_thread);
    OK(kill(getpid(), SIGUSR2));
    while (!handling_thread) sched_yield();
    EQUAL(handling_thread, waiting_thread);
    FAILS(tgkill(getppid(), waiting_thread, 0), ESRCH);
    finished = true;
    join_thread(thread);
}

static void *spin(void *count) {
    for (;;) ++*(atomic_long *)count;
    return NULL;
}

static void *block_in_read(void *unused) {
    await(make_pipe(0));
    return unused;
}

static void start_busy_and_blocked_threads(void) {
    start_thread(spin, &progress);
    start_thread(block_in_read, NULL);
    let_others_block();
}

static void *exit_process(void *code) {
    _exit((long)code);
}

static void *crash(void *address) {
    BYTE(address) = 1;
    return NULL;
}

CASE(exit_or_a_crash_in_any_thread_ends_them_all) {
    EXITS(FORK(start_busy_and_blocked_threads(); _exit(4)), 4);
    EXITS(FORK(start_busy_and_blocked_threads(); join_thread(start_thread(exit_process, (void *)5))), 5);
    DIES(SIGSEGV, start_busy_and_blocked_threads(); join_thread(start_thread(crash, NULL)));
}

static void *outlive(void *first_thread) {
    join_thread((pthread_t)first_thread);
    OK(close(make_file("file", "still alive")));
    _exit(6);
}

CASE(a_process_outlives_its_first_thread) {
    EXITS(FORK(start_thread(outlive, (void *)pthread_self()); pthread_exit(NULL)), 6);
    SAME_TEXT(contents("file"), "still alive");
}

HELPER(check_only_thread) {
    EQUAL(getpid(), atoi(arguments[0]));
    EQUAL(gettid(), getpid());
    // The process ends with its last thread, so a survivor of the old program would keep it alive.
    return syscall(SYS_exit, 8);
}

static void *execute_helper(void *unused) {
    OK(execl(self_path, "name", "--helper=check_only_thread", formatted("%d", getpid()), NULL));
    return unused;
}

CASE(exec_in_any_thread_ends_the_others) {
    EXITS(FORK(start_busy_and_blocked_threads(); execute_helper(NULL)), 8);
    EXITS(FORK(start_busy_and_blocked_threads(); join_thread(start_thread(execute_helper, NULL))), 8);
}

CASE(fork_copies_one_thread_and_freezes_the_writes_of_others) {
    start_busy_and_blocked_threads();
    for (int round = 0; round < 3; round++)
        IN_CHILD(long frozen = progress; let_others_block(); EQUAL(progress, frozen));
}

CASE(a_stop_halts_every_thread) {
    atomic_long *count = SHARED_MEMORY(PAGE);
    pid_t child = FORK(start_thread(spin, count); sleep_forever());
    while (*count == 0) sched_yield();
    OK(kill(child, SIGSTOP));
    STOPS(child, SIGSTOP);
    long frozen = *count;
    let_others_block();
    EQUAL(*count, frozen);
    OK(kill(child, SIGCONT));
    while (*count == frozen) sched_yield();
    OK(kill(child, SIGKILL));
    KILLED(child, SIGKILL);
}

static void *write_until_revoked(void *page) {
    for (;; progress++) {
        bool was_revoked = finished;
        BYTE(page) = 1;
        CHECK(!was_revoked);
    }
    return NULL;
}

static void revoke_from_another_thread(bool unmap) {
    char *page = PRIVATE_MEMORY(PAGE);
    start_thread(write_until_revoked, page);
    while (progress == 0) sched_yield();
    OK(unmap ? munmap(page, PAGE) : mprotect(page, PAGE, PROT_READ));
    finished = true;
    sleep_forever();
}

CASE(mprotect_and_munmap_reach_other_cpus_before_returning) {
    for (int round = 0; round < 10; round++) DIES(SIGSEGV, revoke_from_another_thread(round % 2));
}

CASE(affinity_moves_a_thread_and_is_inherited) {
    cpu_set_t allowed, now;
    OK(sched_getaffinity(0, sizeof allowed, &allowed));
    EQUAL(CPU_COUNT(&allowed), get_nprocs());
    for (int cpu = 0; cpu < CPU_COUNT(&allowed); cpu++) {
        pin_to_cpu(cpu);
        EQUAL(sched_getcpu(), cpu);
        unsigned by_call, by_vdso;
        OK(syscall(SYS_getcpu, &by_call, NULL, NULL));
        OK(getcpu(&by_vdso, NULL));
        EQUAL(by_call, cpu);
        EQUAL(by_vdso, cpu);
        IN_CHILD(OK(sched_getaffinity(0, sizeof now, &now)); EQUAL(CPU_COUNT(&now), 1); EQUAL(sched_getcpu(), cpu));
    }
    CPU_ZERO(&now);
    FAILS(sched_setaffinity(0, sizeof now, &now), EINVAL);
}

static void *die_holding(void *robust) {
    EQUAL(pthread_mutex_lock(robust), 0);
    return NULL;
}

CASE(a_robust_mutex_reports_that_its_owner_died) {
    pthread_mutexattr_t attributes;
    EQUAL(pthread_mutexattr_init(&attributes), 0);
    EQUAL(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST), 0);
    EQUAL(pthread_mutex_init(&mutex, &attributes), 0);
    join_thread(start_thread(die_holding, &mutex));
    EQUAL(pthread_mutex_trylock(&mutex), EOWNERDEAD);
}
