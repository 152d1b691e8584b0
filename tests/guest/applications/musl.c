// What musl does in its own way: threads and their cancellation, set-id calls, timers, spawning and name lookup.

#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : err(1, "line %d", __LINE__))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long total;
static sem_t event;

static void *add(void *unused) {
    for (int step = 0; step < 20000; step++) {
        pthread_mutex_lock(&lock);
        total++;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void *wait_for_ever(void *unused) {
    sem_post(&event);
    for (;;) pause();
    return unused;
}

static void *report_user(void *unused) {
    sem_wait(&event);
    printf("another thread's user: %d\n", (int)geteuid());
    return unused;
}

static void on_timer(union sigval value) {
    sem_post(value.sival_ptr);
}

static void threads(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) MUST(!pthread_create(&threads[index], NULL, add, NULL));
    for (int index = 0; index < 4; index++) MUST(!pthread_join(threads[index], NULL));
    printf("total: %ld\n", total);

    void *result;
    MUST(!pthread_create(threads, NULL, wait_for_ever, NULL) && !sem_wait(&event));
    MUST(!pthread_cancel(*threads) && !pthread_join(*threads, &result));
    printf("cancelled: %d\n", result == PTHREAD_CANCELED);

    timer_t timer;
    struct sigevent action = {.sigev_notify = SIGEV_THREAD, .sigev_value.sival_ptr = &event};
    action.sigev_notify_function = on_timer;
    MUST(!timer_create(CLOCK_MONOTONIC, &action, &timer));
    MUST(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL) && !sem_wait(&event));
    MUST(!timer_delete(timer));
    puts("timer: fired");
}

static void files(void) {
    char line[32];
    FILE *child = popen("seq 100 | tail -n 1; touch b a; exit 5", "r");
    MUST(child && fgets(line, sizeof line, child));
    printf("child: %d, status %d\n", atoi(line), WEXITSTATUS(pclose(child)));
    struct dirent **names;
    MUST(scandir(".", &names, NULL, alphasort) > 3);
    printf("listed: %s %s\n", names[2]->d_name, names[3]->d_name);
    printf("real path: %s\n", realpath("/bin/sh", NULL));

    char *block = strdup("kept");
    for (size_t size = 1 << 12; size <= 1 << 26; size *= 4) MUST(block = realloc(block, size));
    printf("grown: %s\n", block);
}

static void names(void) {
    struct addrinfo *found, wanted = {.ai_flags = AI_ADDRCONFIG, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    char host[64], port[8];
    MUST(!getaddrinfo("localhost", "http", &wanted, &found));
    MUST(!getnameinfo(found->ai_addr, found->ai_addrlen, host, sizeof host, port, sizeof port,
                      NI_NUMERICHOST | NI_NUMERICSERV));
    printf("resolved: %s:%s\n", host, port);

    pthread_t thread;
    struct passwd *nobody = getpwnam("nobody");
    MUST(nobody && !pthread_create(&thread, NULL, report_user, NULL));
    MUST(!setuid(nobody->pw_uid) && !sem_post(&event) && !pthread_join(thread, NULL));
}

int main(void) {
    MUST(!sem_init(&event, 0, 0));
    threads();
    files();
    names();
}
