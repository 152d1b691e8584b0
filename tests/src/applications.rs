//! Programs that people really use, each doing a job with the same result as on Linux.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use libtest_mimic::Trial;

use crate::machine::{Arch, Kernel, Machine, trial};
use crate::process::{Finish, Finished, tessera};
use crate::programs::{compile, placed, source};

// Installing a set of packages takes a boot, so small packages share one.
const SMALL: &str = "gdbserver,nginx,redis-server,sqlite3,strace";
const COMPILERS: &str = "gcc,libc6-dev,make,musl-tools";

struct Job {
    /// With packages, the job is `guest/applications/NAME.sh`. Without, it is `program`.
    name: &'static str,
    packages: Option<&'static str>,
    /// Builds what the guest gets as `/program`.
    program: Option<fn(Arch) -> Result<PathBuf>>,
    /// Lines that the output must have, in this order. The rest of it need only be as on Linux.
    facts: &'static [&'static str],
}

impl Job {
    const fn script(name: &'static str, packages: &'static str, facts: &'static [&'static str]) -> Self {
        Self { name, packages: Some(packages), program: None, facts }
    }

    fn run(&self, machine: Machine) -> Result<Finished> {
        let mut command = machine.run();
        if let Some(build) = self.program {
            command.arg("--add").arg(placed(&build(machine.arch)?, "/program"));
        }
        if let Some(packages) = self.packages {
            command.args(["--with", packages, "--add"]).arg(placed(&source("applications"), "/applications"));
            command.args(["--", "bash", &format!("/applications/{}.sh", self.name)]);
        } else {
            command.args(["--", "/program"]);
        }
        let finished = command.finish()?;
        let stdout = finished.exits(0)?.stdout();
        let mut lines = stdout.lines();
        for fact in self.facts {
            finished.check(lines.any(|line| line == *fact), format!("expected the line {fact:?}"))?;
        }
        Ok(finished)
    }
}

static JOBS: [Job; 11] = [
    Job::script(
        "bash",
        SMALL,
        &[
            "lengths: 9 90 900 201",
            "sum: 500500",
            "broken pipe: 141 0",
            "coprocess: 42",
            "trap: USR1",
            "read timed out: 142",
            "timeout: 124",
            "stopped: 147",
            "killed: 137",
            "file limit: 153 1024",
            "workers: 1 2 3 4",
            "copied: twin f 2 www-data 9",
            "as nobody: uid=65534(nobody) gid=65534(nogroup) groups=65534(nogroup)",
            "through su: www-data",
            "on a terminal: 7 9",
            "characters: 3 ÉTÉ",
            "service: ssh 22/tcp",
            "perl: 9",
        ],
    ),
    Job::script(
        "sqlite",
        SMALL,
        &[
            "after a rollback: 2000",
            "journal: wal",
            "after two writers: 70,70,160",
            "in its snapshot: 200000",
            "and then: 202000",
            "database is locked",
            "left behind: bank.db bank.db-shm bank.db-wal",
            "recovered: 202000",
            "integrity: ok",
            "at the end: bank.db",
        ],
    ),
    Job {
        name: "go",
        packages: None,
        program: Some(build_go),
        facts: &[
            "goroutines: 2000",
            "preempted with its registers intact: true",
            "recovered: runtime error: invalid memory address or nil pointer dereference",
            "child: hello",
            "signal: user defined signal 1",
            "posted: 440000",
            "file intact: true",
            "missing: 404 Not Found",
            "cancelled at both ends: true",
            "refused after closing: true",
        ],
    },
    Job::script(
        "musl",
        COMPILERS,
        &[
            "loaders and libraries: 0",
            "total: 80000",
            "cancelled: 1",
            "timer: fired",
            "child: 100, status 5",
            "listed: a b",
            "real path: /usr/bin/dash",
            "grown: kept",
            "resolved: 127.0.0.1:80",
            "another thread's user: 65534",
        ],
    ),
    Job::script(
        "redis",
        SMALL,
        &[
            "benchmark: test SET GET INCR LPUSH",
            "counter: 600, list: 300",
            "popped: queue woken",
            "Background saving started",
            "601",
            "rdb_last_bgsave_status:ok",
            "RDB looks OK",
            "reloaded: 4 keys, counter 600, square 3996001",
        ],
    ),
    Job::script(
        "nginx",
        SMALL,
        &[
            "sendfile on",
            "<title>Welcome to nginx!</title>",
            "intact: 127.0.0.1/numbers",
            "intact: 127.0.0.1:8080/proxied/numbers",
            "intact: [::1]/numbers",
            "through a Unix socket: one",
            "HTTP/1.1 404 Not Found",
            "HTTP/1.1 206 Partial Content",
            "400000",
            "worker: 33",
            "worker: 33",
            "after a reload: two",
            "logged: 4",
            "errors: 0",
        ],
    ),
    Job::script(
        "python",
        "python3",
        &[
            "sorted: ['29999', '29998', '29997'] True",
            "65534 True",
            "child: 3",
            "terminated: -15",
            "missing: No such file or directory",
            "pty: b'terminal'",
            "threads: 124750",
            "pool: 5050",
            "mapped: b'from a child'",
            "passed: b'child'",
            "echoed: 1350000 5",
            "closed port: refused",
            "async child: b'QUIET' True",
            "wait: timed out",
            "modules compiled: 0",
        ],
    ),
    Job::script(
        "git",
        "git",
        &["merged: top bottom", "conflict: UU data/1", "count: 0", "packs: 1", "commits: 6", "100", "hook ran: 6"],
    ),
    Job::script(
        "make",
        COMPILERS,
        &["primes: 9592", "up to date", "rebuilt: -o main.o -o primes", "primes: 168", "a wrong source fails: 2"],
    ),
    Job::script(
        "strace",
        SMALL,
        &[
            "status: 138",
            "output: SECRET",
            "processes: 4",
            "+++ killed by SIGUSR1 +++",
            "--- SIGUSR1 {si_signo=SIGUSR1, si_code=SI_USER, si_pid=N, si_uid=0} ---",
            r#"execve("/usr/bin/tr", ["tr", "a-z", "A-Z"]) = 0"#,
            r#"openat(AT_FDCWD, "input", O_RDONLY) = 3"#,
            r#"openat(AT_FDCWD, "missing", O_RDONLY) = -1 ENOENT (No such file or directory)"#,
            r#"write(1, "SECRET\n", 7) = 7"#,
            "rm: cannot remove 'input': Read-only file system",
            "still there: secret",
            r#"attached: write(1, "late\n", 5) = 5"#,
        ],
    ),
    Job {
        program: Some(|arch| compile(arch, "applications/debuggee.c")),
        ..Job::script(
            "gdbserver",
            SMALL,
            &[
                "at the start: T05",
                "a second thread is at the breakpoint",
                "threads: 2",
                "argument: 42",
                "memory: 1122334455667788",
                "after a step: T05",
                "at the end: W07",
                "argument 99, value 5",
            ],
        )
    },
];

/// Each job on Linux, and then on Tessera with the output of that same run to match.
pub fn trials(arch: Arch) -> Vec<Trial> {
    // Tessera has races to show, and the reference has only its answer to give, which one CPU does sooner.
    let (linux, balanced) = (Machine::new(arch, Kernel::Linux, 1), Machine::new(arch, Kernel::Tessera("balanced"), 2));
    let (mut references, mut comparisons) = (Vec::new(), Vec::new());
    for job in &JOBS {
        let run = Arc::new(LazyLock::new(move || job.run(linux).map(|finished| finished.output.stdout)));
        let on_linux = move || run.as_ref().as_ref().cloned().map_err(|error| anyhow!("on Linux: {error:#}"));
        let (name, expected) = (|machine| format!("{machine}/applications/{}", job.name), on_linux.clone());
        let compare = move || expected().and_then(|expected| job.run(balanced)?.prints(expected).map(drop));
        references.push(trial(name(linux), move || on_linux().map(drop)));
        comparisons.push(trial(name(balanced), compare));
    }
    references.into_iter().chain(comparisons).collect()
}

/// Go's own cache makes this quick the second time.
fn build_go(arch: Arch) -> Result<PathBuf> {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("go-server-{}", arch.name()));
    let mut go = tessera();
    go.args(["go", "--arch", arch.name(), "--", "build", "-o"]).args([&program, &source("applications/server.go")]);
    go.finish()?.exits(0)?;
    Ok(program)
}
