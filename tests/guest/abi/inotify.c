// inotify: which events each operation gives, in which order, and how they queue.
#include "abi.h"
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/xattr.h>

static int watcher;
static uint32_t cookies[8];

static int watch(const char *path, uint32_t mask) {
    if (!watcher) watcher = OK(inotify_init1(IN_NONBLOCK));
    return OK(inotify_add_watch(watcher, path, mask));
}

// Takes all that is queued, as "WATCH:KIND[/][:NAME]" with spaces between. A slash marks a folder.
static const char *events(void) {
    static const char *const kinds[] = {"access", "modify",  "attrib",   "written", "closed",  "open",
                                        "from",   "to",      "create",   "delete",  "deleted", "moved",
                                        "?",      "unmount", "overflow", "ignored"};
    static char text[1024];
    _Alignas(struct inotify_event) char bytes[2048];
    long length = read(watcher, bytes, sizeof bytes), used = 0, count = 0;
    CHECK(length > 0 || errno == EAGAIN);
    text[0] = '\0';
    for (struct inotify_event *event = (void *)bytes; (char *)event < bytes + length;
         event = (void *)(event->name + event->len)) {
        EQUAL(__builtin_popcount(event->mask & ~IN_ISDIR), 1);
        EQUAL(event->len % sizeof *event, 0);
        used += sprintf(text + used, "%s%d:%s%s%s%s", used ? " " : "", event->wd, kinds[__builtin_ctz(event->mask)],
                        event->mask & IN_ISDIR ? "/" : "", event->len ? ":" : "", event->len ? event->name : "");
        cookies[count++ % COUNT(cookies)] = event->cookie;
    }
    return text;
}

#define SEES(expected) SAME_TEXT(events(), expected)

CASE(a_folder_hears_of_the_life_of_a_file) {
    EQUAL(watch(".", IN_ALL_EVENTS), 1);
    int file = make_file("a", "text");
    SEES("1:create:a 1:open:a 1:modify:a");
    READS(file, "text");
    READS(file, "");
    OK(fchmod(file, 0600));
    OK(ftruncate(file, 1));
    OK(close(file));
    SEES("1:access:a 1:attrib:a 1:modify:a 1:written:a");
    OK(close(OK(open("a", O_RDONLY))));
    OK(close(OK(open("a", O_WRONLY | O_TRUNC))));
    OK(close(OK(open("a", O_PATH))));
    OK(unlink("a"));
    SEES("1:open:a 1:closed:a 1:open:a 1:modify:a 1:written:a 1:delete:a");
    OK(mkdir("d", 0700));
    OK(symlink("d", "s"));
    OK(rmdir("d"));
    DIR *listing = opendir(".");
    CHECK(readdir(listing));
    OK(closedir(listing));
    SEES("1:create/:d 1:create:s 1:delete/:d 1:open/ 1:access/ 1:closed/");
}

CASE(each_change_of_attributes_has_its_event) {
    int file = make_file("a", "");
    watch("a", IN_ALL_EVENTS);
    OK(futimens(file, NULL));
    OK(futimens(file, (struct timespec[]){{1, 0}, {0, UTIME_OMIT}}));
    OK(futimens(file, (struct timespec[]){{0, UTIME_OMIT}, {1, 0}}));
    OK(setxattr("a", "user.a", "", 0, 0));
    OK(fallocate(file, 0, 0, PAGE));
    OK(chown("a", USER, -1));
    OK(truncate("a", 0));
    SEES("1:attrib 1:access 1:modify 1:attrib 1:modify 1:attrib 1:modify");
}

CASE(a_file_is_deleted_with_its_last_name_and_use) {
    int file = make_file("a", "");
    watch(".", IN_CREATE | IN_DELETE);
    watch("a", IN_ALL_EVENTS);
    OK(link("a", "b"));
    OK(unlink("b"));
    OK(unlink("a"));
    SEES("2:attrib 1:create:b 2:attrib 1:delete:b 2:attrib 1:delete:a");
    OK(close(file));
    SEES("2:written 2:deleted 2:ignored");
    OK(mkdir("d", 0700));
    EQUAL(watch("d", IN_ALL_EVENTS), 3);
    OK(rmdir("d"));
    SEES("1:create/:d 3:deleted 3:ignored 1:delete/:d");
    FAILS(inotify_rm_watch(watcher, 3), EINVAL);
}

CASE(the_halves_of_a_move_share_a_cookie) {
    OK(mkdir("d", 0700));
    OK(close(make_file("a", "")));
    OK(close(make_file("d/b", "")));
    const char *paths[] = {".", "d", "a", "d/b"};
    for (int index = 0; index < COUNT(paths); index++) watch(paths[index], IN_ALL_EVENTS);
    OK(renameat2(AT_FDCWD, "a", AT_FDCWD, "d/b", RENAME_EXCHANGE));
    SEES("1:from:a 2:to:b 3:moved 2:from:b 1:to:a 4:moved");
    CHECK(cookies[0] != 0 && cookies[0] == cookies[1] && cookies[3] == cookies[4] && cookies[0] != cookies[3]);
    OK(rename("a", "d/b"));
    SEES("1:from:a 2:to:b 3:attrib 4:moved 3:deleted 3:ignored");
}

CASE(options_shape_a_watch) {
    int file = make_file("a", "");
    OK(symlink("a", "s"));
    EQUAL(watch("a", IN_ATTRIB), 1);
    EQUAL(watch("s", IN_MODIFY | IN_MASK_ADD), 1);
    EQUAL(watch("s", IN_MODIFY | IN_DONT_FOLLOW), 2);
    FAILS(inotify_add_watch(watcher, "a", IN_OPEN | IN_MASK_CREATE), EEXIST);
    FAILS(inotify_add_watch(watcher, "a", IN_OPEN | IN_MASK_CREATE | IN_MASK_ADD), EINVAL);
    FAILS(inotify_add_watch(watcher, "a", IN_OPEN | IN_ONLYDIR), ENOTDIR);
    FAILS(inotify_add_watch(watcher, "a", 0), EINVAL);
    FAILS(inotify_add_watch(file, "a", IN_OPEN), EINVAL);
    WRITES(file, "x");
    OK(fchmod(file, 0600));
    SEES("1:modify 1:attrib");
    EQUAL(watch("a", IN_MODIFY | IN_ONESHOT), 1);
    OK(fchmod(file, 0600));
    WRITES(file, "x");
    WRITES(file, "x");
    OK(inotify_rm_watch(watcher, 2));
    SEES("1:modify 1:ignored 2:ignored");
    become_user();
    FAILS(inotify_add_watch(watcher, "a", IN_OPEN), EACCES);
}

CASE(an_unlinked_file_is_heard_unless_excluded) {
    int file = make_file("a", "");
    OK(unlink("a"));
    watch(".", IN_MODIFY);
    WRITES(file, "x");
    SEES("1:modify:a");
    watch(".", IN_MODIFY | IN_EXCL_UNLINK);
    WRITES(file, "x");
    SEES("");
}

CASE(repeats_merge_and_reads_take_whole_events) {
    int file = make_file("a", ""), unread;
    char bytes[64];
    watch(".", IN_MODIFY | IN_ATTRIB);
    for (int round = 0; round < 3; round++) WRITES(file, "x");
    OK(fchmod(file, 0600));
    OK(ioctl(watcher, FIONREAD, &unread));
    EQUAL(unread, 64);
    FAILS(read(watcher, bytes, 31), EINVAL);
    EQUAL(read(watcher, bytes, 63), 32);
    SEES("1:attrib:a");
    FAILS(write(watcher, "x", 1), EBADF);
    SAME_TEXT(link_target(formatted("/proc/self/fd/%d", watcher)), "anon_inode:inotify");
}

CASE(a_full_queue_reports_one_overflow) {
    const char *path = "/proc/sys/fs/inotify/max_queued_events";
    long usual = atol(contents(path));
    WRITES(OK(open(path, O_WRONLY)), "2");
    watch(".", IN_CREATE);
    CHECK(dprintf(OK(open(path, O_WRONLY | O_TRUNC)), "%ld", usual) > 0);
    for (int index = 0; index < 5; index++) make_file(formatted("%d", index), "");
    SEES("1:create:0 1:create:1 -1:overflow");
    make_file("a", "");
    SEES("1:create:a");
}

CASE(a_reader_sleeps_until_an_event) {
#ifdef SYS_inotify_init
    watcher = OK(syscall(SYS_inotify_init));
#else
    watcher = OK(inotify_init1(IN_CLOEXEC));
#endif
    watch(".", IN_CREATE);
    struct pollfd entry = {watcher, POLLIN | POLLOUT, 0};
    EQUAL(poll(&entry, 1, 0), 0);
    pid_t child = FORK(let_others_block(); make_file("a", ""));
    SEES("1:create:a");
    EXITS(child, 0);
    make_file("b", "");
    EQUAL(poll(&entry, 1, -1), 1);
    EQUAL(entry.revents, POLLIN);
}

CASE(unmounting_ends_the_watches) {
    OK(mkdir("d", 0700));
    OK(mount("none", "d", "tmpfs", 0, NULL));
    watch("d", IN_CREATE);
    OK(umount("d"));
    SEES("1:unmount/ 1:ignored");
}
