// The futex operations beyond plain waiting and waking.
#include "priorities.h"
#include "times.h"

// The C library's headers may be older than these.
enum { FUTEX_WAKE_CALL = 454, FUTEX_WAIT_CALL, FUTEX_REQUEUE_CALL };
enum { WORD_FLAGS = FUTEX_32 | FUTEX_PRIVATE_FLAG };

static unsigned words[3];
static char order[16];

static long futex(void *word, int operation, long value, long fourth, void *other, long third) {
    return syscall(SYS_futex, word, operation, value, fourth, other, third);
}

static long operate(void *word, int operation) {
    return futex(word, operation, 0, 0, NULL, 0);
}

// Waits on the first word, with a bit for its letter.
static void *wait_and_note(void *letter) {
    OK(futex(words, FUTEX_WAIT_BITSET, 0, 0, NULL, 1 << ((long)letter - 'a')));
    note(order, (long)letter);
    return NULL;
}

static void start_waiters(int count) {
    become_real_time();
    for (long index = 0; index < count; index++) start_at(2, wait_and_note, (void *)('a' + index));
}

CASE(a_wake_picks_by_bits_then_priority_then_age) {
    start_waiters(3);
    start_at(3, wait_and_note, (void *)'d');
    FAILS(futex(words, FUTEX_WAKE_BITSET, 1, 0, NULL, 0), EINVAL);
    EQUAL(futex(words, FUTEX_WAKE_BITSET, INT_MAX, 0, NULL, 1 << 1 | 1 << 20), 1);
    for (int left = 3; left > 0; left--) EQUAL(futex(words, FUTEX_WAKE, 1, 0, NULL, 0), 1);
    SAME_TEXT(order, "bdac");
}

CASE(a_requeue_wakes_some_and_moves_some) {
    start_waiters(4);
    FAILS(futex(words, FUTEX_CMP_REQUEUE, 1, 1, words + 1, 7), EAGAIN);
    FAILS(futex(words, FUTEX_CMP_REQUEUE, 1, -1, words + 1, 0), EINVAL);
    EQUAL(futex(words, FUTEX_CMP_REQUEUE, 1, 1, words + 1, 0), 2);
    EQUAL(futex(words, FUTEX_REQUEUE, 0, 1, words + 2, 0), 1);
    SAME_TEXT(order, "a");
    for (int index = 2; index >= 0; index--) EQUAL(futex(words + index, FUTEX_WAKE, INT_MAX, 0, NULL, 0), 1);
    SAME_TEXT(order, "acbd");
}

CASE(a_coded_wake_changes_the_second_word_and_tests_its_old_value) {
    start_waiters(2);
    EQUAL(futex(words + 1, FUTEX_WAKE_OP, 1, 1, words, FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_GT, 0)), 0);
    EQUAL(futex(words + 1, FUTEX_WAKE_OP, 1, 1, words, FUTEX_OP(FUTEX_OP_XOR, 6, FUTEX_OP_CMP_EQ, 5)), 1);
    EQUAL(words[0], 3);
    SAME_TEXT(order, "a");
    FAILS(futex(words, FUTEX_WAKE_OP, 1, 1, words, 7 << 28), ENOSYS);
}

static void *wait_for_any(void *items) {
    return (void *)syscall(SYS_futex_waitv, items, COUNT(words), 0, NULL, 0);
}

CASE(a_wait_on_several_words_says_which_was_woken) {
    become_real_time();
    struct futex_waitv items[COUNT(words)];
    for (int index = 0; index < COUNT(items); index++)
        items[index] = (struct futex_waitv){.uaddr = (long)(words + index), .flags = WORD_FLAGS};
    // Even a deadline in the past may block for a moment, so nothing may be waking yet.
    FAILS(syscall(SYS_futex_waitv, items, COUNT(items), 0, TIME(1), CLOCK_MONOTONIC), ETIMEDOUT);
    FAILS(syscall(SYS_futex_waitv, items, COUNT(items), 0, TIME(1), CLOCK_TAI), EINVAL);
    FAILS(syscall(SYS_futex_waitv, items, 0, 0, NULL, 0), EINVAL);
    items[2].val = 1;
    FAILS(syscall(SYS_futex_waitv, items, COUNT(items), 0, NULL, 0), EAGAIN);
    items[2].val = 0;
    pthread_t waiter = start_at(2, wait_for_any, items);
    while (OK(futex(words + 1, FUTEX_WAKE_PRIVATE, 1, 0, NULL, 0)) == 0) continue;
    EQUAL(join_thread(waiter), 1);
    EQUAL(futex(words, FUTEX_WAKE_PRIVATE, 1, 0, NULL, 0), 0);
}

static void *wait_by_own_call(void *unused) {
    (void)unused;
    return (void *)syscall(FUTEX_WAIT_CALL, words, 0L, 6L, WORD_FLAGS, NULL, 0);
}

CASE(waiting_waking_and_requeueing_have_calls_of_their_own) {
    become_real_time();
    FAILS(syscall(FUTEX_WAIT_CALL, words, 1L, 1L, WORD_FLAGS, NULL, 0), EAGAIN);
    FAILS(syscall(FUTEX_WAIT_CALL, words, 0L, 1L, WORD_FLAGS, TIME(1), CLOCK_REALTIME), ETIMEDOUT);
    FAILS(syscall(FUTEX_WAKE_CALL, words, 1L, 1, FUTEX_PRIVATE_FLAG), EINVAL);
    pthread_t waiter = start_at(2, wait_by_own_call, NULL);
    struct futex_waitv pair[] = {{0, (long)words, WORD_FLAGS, 0}, {0, (long)(words + 1), WORD_FLAGS, 0}};
    EQUAL(syscall(FUTEX_REQUEUE_CALL, pair, 0, 0, 1), 1);
    EQUAL(syscall(FUTEX_WAKE_CALL, words + 1, 1L, 1, WORD_FLAGS), 0);
    EQUAL(syscall(FUTEX_WAKE_CALL, words + 1, 2L, 0, WORD_FLAGS), 0);
    EQUAL(syscall(FUTEX_WAKE_CALL, words + 1, 2L, 1, WORD_FLAGS), 1);
    EQUAL(join_thread(waiter), 0);
}

static void *wait_an_hour(void *unused) {
    long date = nanoseconds(CLOCK_REALTIME) + HOUR;
    FAILS(futex(words, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, (long)TIME(date), NULL, -1), ETIMEDOUT);
    return unused;
}

CASE(a_deadline_on_the_date_follows_it) {
    become_real_time();
    pthread_t waiter = start_at(2, wait_an_hour, NULL);
    step_date(HOUR);
    join_thread(waiter);
    step_date(-HOUR);
}

CASE(a_timed_wait_carries_on_after_a_stop_but_not_after_a_handler) {
    become_real_time();
    unsigned *word = SHARED_MEMORY(PAGE);
    pid_t child = FORK(OK(futex(word, FUTEX_WAIT, 0, (long)TIME(HOUR), NULL, 0)));
    set_policy(child, SCHED_FIFO, 2);
    while (OK(futex(word, FUTEX_REQUEUE, 0, 1, word + 1, 0)) == 0) continue;
    OK(kill(child, SIGSTOP));
    STOPS(child, SIGSTOP);
    OK(kill(child, SIGCONT));
    while (OK(futex(word, FUTEX_WAKE, 1, 0, NULL, 0)) == 0) continue;
    EXITS(child, 0);
    start_ticks(count_signal, SA_RESTART);
    FAILS(futex(word, FUTEX_WAIT, 0, (long)TIME(HOUR), NULL, 0), EINTR);
    FAILS(syscall(SYS_restart_syscall), EINTR);
}

static void *lock_note_unlock(void *letter) {
    OK(operate(words, FUTEX_LOCK_PI));
    EQUAL(words[0] & FUTEX_TID_MASK, gettid());
    note(order, (long)letter);
    OK(operate(words, FUTEX_UNLOCK_PI));
    return NULL;
}

static void *fail_to_lock(void *unused) {
    FAILS(operate(words, FUTEX_UNLOCK_PI), EPERM);
    FAILS(operate(words, FUTEX_TRYLOCK_PI), EAGAIN);
    FAILS(futex(words, FUTEX_LOCK_PI, 0, (long)TIME(nanoseconds(CLOCK_REALTIME) + MILLISECOND), NULL, 0), ETIMEDOUT);
    FAILS(futex(words, FUTEX_LOCK_PI2, 0, (long)TIME(nanoseconds(CLOCK_MONOTONIC) + MILLISECOND), NULL, 0), ETIMEDOUT);
    return unused;
}

CASE(an_inheriting_lock_goes_to_its_most_urgent_waiter) {
    become_real_time();
    OK(operate(words, FUTEX_TRYLOCK_PI));
    EQUAL(words[0], gettid());
    FAILS(operate(words, FUTEX_LOCK_PI), EDEADLK);
    join_thread(start_at(2, fail_to_lock, NULL));
    pthread_t first = start_at(2, lock_note_unlock, (void *)'a');
    start_at(3, lock_note_unlock, (void *)'b');
    start_at(4, lock_note_unlock, (void *)'c');
    EQUAL(words[0], FUTEX_WAITERS | gettid());
    FAILS(futex(words, FUTEX_WAKE, 1, 0, NULL, 0), EINVAL);
    EQUAL(pthread_setschedprio(first, 5), 0);
    OK(operate(words, FUTEX_UNLOCK_PI));
    SAME_TEXT(order, "acb");
    EQUAL(words[0], 0);
    words[0] = FUTEX_TID_MASK;
    FAILS(operate(words, FUTEX_LOCK_PI), ESRCH);
}

static void *hold_one_and_want_another(void *unused) {
    OK(operate(words, FUTEX_LOCK_PI));
    OK(operate(words + 1, FUTEX_LOCK_PI));
    note(order, 'l');
    OK(operate(words + 1, FUTEX_UNLOCK_PI));
    OK(operate(words, FUTEX_UNLOCK_PI));
    return unused;
}

static void *only_note(void *letter) {
    note(order, (long)letter);
    return NULL;
}

CASE(priority_passes_along_a_chain_of_locks_and_a_cycle_is_refused) {
    become_real_time();
    OK(operate(words + 1, FUTEX_LOCK_PI));
    start_at(2, hold_one_and_want_another, NULL);
    FAILS(operate(words, FUTEX_LOCK_PI), EDEADLK);
    start_at(9, lock_note_unlock, (void *)'h');
    start_at(5, only_note, (void *)'m');
    note(order, 'o');
    OK(operate(words + 1, FUTEX_UNLOCK_PI));
    note(order, 'o');
    SAME_TEXT(order, "olhmo");
}

static void *wait_to_be_moved(void *letter) {
    OK(futex(words + 1, FUTEX_WAIT_REQUEUE_PI, 0, 0, words, 0));
    EQUAL(words[0] & FUTEX_TID_MASK, gettid());
    note(order, (long)letter);
    OK(operate(words, FUTEX_UNLOCK_PI));
    return NULL;
}

CASE(waiters_are_requeued_to_an_inheriting_lock) {
    become_real_time();
    FAILS(futex(words + 1, FUTEX_WAIT_REQUEUE_PI, 1, 0, words, 0), EAGAIN);
    FAILS(futex(words + 1, FUTEX_WAIT_REQUEUE_PI, 0, (long)TIME(1), words, 0), ETIMEDOUT);
    for (long index = 0; index < 4; index++) start_at(2 + index, wait_to_be_moved, (void *)('a' + index));
    FAILS(futex(words + 1, FUTEX_CMP_REQUEUE_PI, 2, 0, words, 0), EINVAL);
    FAILS(futex(words + 1, FUTEX_CMP_REQUEUE_PI, 1, 0, words + 2, 0), EINVAL);
    FAILS(futex(words + 1, FUTEX_CMP_REQUEUE_PI, 1, 0, words, 1), EAGAIN);
    EQUAL(futex(words + 1, FUTEX_CMP_REQUEUE_PI, 1, 0, words, 0), 1);
    OK(operate(words, FUTEX_LOCK_PI));
    EQUAL(futex(words + 1, FUTEX_CMP_REQUEUE_PI, 1, INT_MAX, words, 0), 3);
    SAME_TEXT(order, "d");
    OK(operate(words, FUTEX_UNLOCK_PI));
    SAME_TEXT(order, "dcba");
}

static pthread_mutex_t *make_shared_mutex(int protocol) {
    pthread_mutexattr_t attributes;
    pthread_mutex_t *mutex = SHARED_MEMORY(PAGE);
    EQUAL(pthread_mutexattr_init(&attributes), 0);
    EQUAL(pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED), 0);
    EQUAL(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST), 0);
    EQUAL(pthread_mutexattr_setprotocol(&attributes, protocol), 0);
    EQUAL(pthread_mutex_init(mutex, &attributes), 0);
    return mutex;
}

CASE(a_waiter_gets_the_lock_of_a_process_that_is_killed) {
    const int protocols[] = {PTHREAD_PRIO_NONE, PTHREAD_PRIO_INHERIT};
    for (int index = 0; index < COUNT(protocols); index++) {
        pthread_mutex_t *mutex = make_shared_mutex(protocols[index]);
        struct pipe locked = make_pipe(0);
        pid_t owner = FORK(EQUAL(pthread_mutex_lock(mutex), 0); notify(locked); let_others_block(); raise(SIGKILL));
        await(locked);
        EQUAL(pthread_mutex_lock(mutex), EOWNERDEAD);
        EQUAL(pthread_mutex_consistent(mutex), 0);
        EQUAL(pthread_mutex_unlock(mutex), 0);
        KILLED(owner, SIGKILL);
    }
}

static void count_under(pthread_mutex_t *mutex, long *count) {
    for (int round = 0; round < 300; round++) {
        EQUAL(pthread_mutex_lock(mutex), 0);
        long seen = *count;
        if (round % 10 == 0) sched_yield();
        *count = seen + 1;
        EQUAL(pthread_mutex_unlock(mutex), 0);
    }
}

CASE(an_inheriting_lock_excludes_processes_that_take_signals) {
    pthread_mutex_t *mutex = make_shared_mutex(PTHREAD_PRIO_INHERIT);
    long *count = SHARED_MEMORY(PAGE);
    pid_t children[4];
    for (int index = 0; index < COUNT(children); index++)
        children[index] = FORK(start_ticks(count_signal, 0); count_under(mutex, count));
    for (int index = 0; index < COUNT(children); index++) EXITS(children[index], 0);
    EQUAL(*count, COUNT(children) * 300);
}

CASE(a_robust_list_can_be_read_by_those_who_may_trace) {
    static struct robust_list_head head = {.list = {&head.list}};
    FAILS(syscall(SYS_set_robust_list, &head, 1), EINVAL);
    OK(syscall(SYS_set_robust_list, &head, sizeof head));
    void *found;
    size_t size;
    IN_CHILD(OK(syscall(SYS_get_robust_list, getppid(), &found, &size)); EQUAL(found, &head); EQUAL(size, sizeof head));
    IN_CHILD(become_user(); FAILS(syscall(SYS_get_robust_list, getppid(), &found, &size), EPERM));
    FAILS(syscall(SYS_get_robust_list, INT_MAX, &found, &size), ESRCH);
}
