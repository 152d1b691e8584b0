// Real-time threads on one CPU run in a known order, so a case can tell that another thread has blocked.
#pragma once
#include "abi.h"

static inline void set_policy(pid_t thread, int policy, int priority) {
    OK(sched_setscheduler(thread, policy, &(struct sched_param){priority}));
}

static inline void become_real_time(void) {
    pin_to_cpu(0);
    set_policy(0, SCHED_FIFO, 1);
}

// If the priority is above the caller's, the thread has blocked or ended by the time that this returns.
static inline pthread_t start_at(int priority, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    EQUAL(pthread_attr_init(&attributes), 0);
    EQUAL(pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED), 0);
    EQUAL(pthread_attr_setschedpolicy(&attributes, SCHED_FIFO), 0);
    EQUAL(pthread_attr_setschedparam(&attributes, &(struct sched_param){priority}), 0);
    EQUAL(pthread_create(&thread, &attributes, function, argument), 0);
    return thread;
}

// Appends a letter to a record of the order in which threads ran.
static inline void note(char *order, long letter) {
    order[strlen(order)] = letter;
}
