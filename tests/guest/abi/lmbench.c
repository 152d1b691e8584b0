// Each operation that LMBench times does its work, when repeated as the benchmark repeats it: a failing call is fast.
#include "sockets.h"

#define REPEAT(count) for (int round = 0; round < (count); round++)

CASE(null_call_names_the_parent) {
    pid_t parent = getpid();
    IN_CHILD(REPEAT(100) EQUAL(getppid(), parent));
}

CASE(read_and_write_move_one_byte) {
    int zero = OK(open("/dev/zero", O_RDONLY)), null = OK(open("/dev/null", O_WRONLY));
    REPEAT(100) {
        char bytes[2] = {1, 1};
        EQUAL(read(zero, bytes, 1), 1);
        CHECK(bytes[0] == 0 && bytes[1] == 1);
        EQUAL(write(null, bytes, 1), 1);
    }
}

CASE(stat_fstat_and_open_see_every_change) {
    REPEAT(50) {
        int file = make_filled_file("file", 'x', round + 1);
        EQUAL(status_of("file").st_size, round + 1);
        EQUAL(status_of_open(file).st_size, round + 1);
        IN_CHILD(OK(fchmod(file, round)); OK(ftruncate(file, 0)));
        EQUAL(status_of("file").st_mode, S_IFREG | round);
        EQUAL(status_of_open(file).st_size, 0);
        OK(close(file));
        EQUAL(open("file", O_RDONLY), file);
        OK(close(file));
        OK(unlink("file"));
        FAILS(open("file", O_RDONLY), ENOENT);
    }
}

CASE(installed_handlers_catch_every_signal) {
    REPEAT(100) {
        struct sigaction old;
        OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = round % 2 ? SIG_IGN : count_signal}, &old));
        EQUAL(old.sa_handler, round == 0 ? SIG_DFL : round % 2 ? count_signal : SIG_IGN);
        OK(kill(getpid(), SIGUSR1));
        EQUAL(caught[SIGUSR1], round / 2 + 1);
    }
}

CASE(select_examines_a_hundred_files) {
    int file = make_file("file", ""), unready = make_pipe(0).reader, last = 0;
    fd_set files, writable;
    FD_ZERO(&files);
    REPEAT(100) {
        last = OK(dup(file));
        FD_SET(last, &files);
    }
    writable = files;
    FD_SET(unready, &writable);
    EQUAL(select(last + 1, NULL, &writable, NULL, &(struct timeval){0}), 100);
    EQUAL(memcmp(&writable, &files, sizeof files), 0);
    OK(dup2(unready, last));
    EQUAL(select(last + 1, NULL, &writable, NULL, &(struct timeval){0}), 99);
}

static void count_under_lock(int file, volatile long *count) {
    REPEAT(200) {
        OK(fcntl(file, F_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_len = 1}));
        long seen = *count;
        sched_yield();
        *count = seen + 1;
        OK(fcntl(file, F_SETLK, &(struct flock){.l_type = F_UNLCK, .l_len = 1}));
    }
}

CASE(record_locks_pass_between_two_processes) {
    int file = make_file("file", "x");
    long *count = SHARED_MEMORY(PAGE);
    pid_t child = FORK(count_under_lock(file, count));
    count_under_lock(file, count);
    EXITS(child, 0);
    EQUAL(*count, 400);
}

CASE(created_files_hold_their_data_until_deleted) {
    OK(mkdir("folder", 0755));
    REPEAT(100)
    OK(close(round % 2 ? make_filled_file(formatted("folder/%d", round), round, 10240)
                       : make_file(formatted("folder/%d", round), "")));
    REPEAT(100) {
        const char *path = formatted("folder/%d", round);
        EQUAL(status_of(path).st_size, round % 2 * 10240);
        FILLED(contents(path), round, round % 2 * 10240);
        OK(unlink(path));
    }
    OK(rmdir("folder"));
}

static void pass_token_round_a_ring(int members, int laps) {
    struct pipe first = make_pipe(0), from = first;
    int token = 0;
    for (int member = 1; member < members; member++) {
        struct pipe to = make_pipe(0);
        FORK(REPEAT(laps) {
            EQUAL(read(from.reader, &token, sizeof token), sizeof token);
            token++;
            EQUAL(write(to.writer, &token, sizeof token), sizeof token);
        });
        from = to;
    }
    REPEAT(laps) {
        EQUAL(write(first.writer, &token, sizeof token), sizeof token);
        EQUAL(read(from.reader, &token, sizeof token), sizeof token);
        EQUAL(token, (round + 1) * (members - 1));
    }
}

CASE(a_pipe_round_trip_visits_the_other_process) {
    pass_token_round_a_ring(2, 300);
}

CASE(context_switches_visit_eight_processes) {
    pass_token_round_a_ring(8, 40);
}

static void bounce_token(struct pair pair) {
    int token = 0;
    pid_t echo = FORK(REPEAT(200) {
        EQUAL(read(pair.far, &token, sizeof token), sizeof token);
        token++;
        EQUAL(send(pair.far, &token, sizeof token, 0), sizeof token);
    });
    REPEAT(200) {
        EQUAL(write(pair.near, &token, sizeof token), sizeof token);
        EQUAL(recv(pair.near, &token, sizeof token, 0), sizeof token);
        EQUAL(token, round + 1);
    }
    EXITS(echo, 0);
}

CASE(a_socket_round_trip_visits_the_other_process) {
    bounce_token(unix_pair(SOCK_STREAM));
    bounce_token(tcp_pair());
    int server = bound_socket(SOCK_DGRAM, ip_address("127.0.0.1", 0));
    int client = connected_socket(SOCK_DGRAM, own_address(server));
    OK(connect(server, AT(own_address(client))));
    bounce_token((struct pair){client, server});
}

HELPER(exit_with) {
    return atoi(arguments[0]);
}

CASE(fork_exec_and_shell_run_their_child) {
    REPEAT(10) {
        EXITS(FORK(_exit(round)), round);
        EXITS(FORK(OK(execl(self_path, "name", "--helper=exit_with", formatted("%d", round), NULL))), round);
        const char *code = formatted("%d", round), *command = "\"$0\" --helper=exit_with $1";
        EXITS(FORK(OK(execl("/bin/sh", "sh", "-c", command, self_path, code, NULL))), round);
    }
}

CASE(mapped_and_faulted_pages_are_those_of_the_file) {
    const long size = 8 * MIB, pages = size / PAGE;
    int file = make_file("file", "");
    OK(ftruncate(file, size));
    REPEAT(3) {
        long *memory = (long *)MAP(size, READ_WRITE, MAP_SHARED, file, 0);
        for (long step = 0; step < pages; step++) {
            long page = step * 769 % pages, *word = memory + page * PAGE / sizeof(long);
            EQUAL(*word, round * page);
            *word += page;
        }
        OK(msync(memory, size, MS_INVALIDATE));
        OK(munmap(memory, size));
    }
    long last;
    EQUAL(pread(file, &last, sizeof last, size - PAGE), sizeof last);
    EQUAL(last, 3 * (pages - 1));
}
