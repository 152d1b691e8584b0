//! The suites, and how each is cut into jobs: shell commands that run one case, or several.

use std::fs;
use std::path::Path;

use anyhow::Result;
use tessera_tests::verdicts::formats::{self, Format};
use tessera_tests::verdicts::list::List;

/// The machine that a suite needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    /// One CPU whose clock counts instructions: sleeping is free, and the host's load changes nothing.
    CountedTime,
    /// Several CPUs, on the host's clock.
    Cpus,
    /// The same, and a terminal.
    Terminal,
}

pub struct Suite {
    pub name: &'static str,
    pub needs: Needs,
    pub profiles: &'static [&'static str],
    /// For how many seconds of the guest's time a job may be silent.
    pub watchdog: u32,
    /// A file in `guest/suites` that its jobs find at `/driver`.
    pub driver: Option<&'static str>,
    /// Its jobs, from the folder that is `/suite` in the guest, and from its list.
    pub jobs: fn(&Path, &List) -> Result<Vec<Job>>,
    pub format: Format,
}

#[derive(Clone)]
pub struct Job {
    pub name: String,
    pub command: String,
    /// Whether the command takes `--only GROUP` and `--after CASE`, named from the job down.
    pub is_divisible: bool,
}

impl Job {
    fn new(name: impl Into<String>, command: String) -> Self {
        Self { name: name.into(), command, is_divisible: false }
    }

    /// The part of a case's name below this job.
    pub fn part<'a>(&self, case: &'a str) -> Option<&'a str> {
        case.strip_prefix(&self.name)?.strip_prefix('/').filter(|part| self.is_divisible && !part.is_empty())
    }

    /// This job, with an option for each of `cases` that is a part of it.
    pub fn with<'a>(mut self, option: &str, cases: impl IntoIterator<Item = &'a String>) -> Self {
        let parts: String =
            cases.into_iter().filter_map(|case| Some(format!(" {option} {}", self.part(case)?))).collect();
        self.command += &parts;
        self
    }
}

const USUAL: Suite = Suite {
    name: "",
    needs: Needs::CountedTime,
    profiles: &["balanced"],
    watchdog: 120,
    driver: None,
    jobs: |_, _| Ok(Vec::new()),
    format: formats::posix,
};

pub static SUITES: [Suite; 6] = [
    Suite {
        name: "nolibc",
        needs: Needs::Terminal,
        profiles: &["balanced", "strict", "fast"],
        jobs: |_, _| Ok(vec![Job::new("nolibc", "exec /suite/nolibc-test".into())]),
        format: formats::nolibc,
        ..USUAL
    },
    Suite { name: "busybox", driver: Some("busybox.sh"), jobs: busybox, format: formats::busybox, ..USUAL },
    Suite { name: "posix", jobs: posix, format: formats::posix, ..USUAL },
    Suite {
        name: "selftests",
        watchdog: 300,
        driver: Some("selftests.sh"),
        jobs: selftests,
        format: formats::tap,
        ..USUAL
    },
    Suite { name: "cpython", driver: Some("cpython.py"), jobs: cpython, format: formats::cpython, ..USUAL },
    Suite {
        name: "stress-ng",
        needs: Needs::Cpus,
        watchdog: 300,
        jobs: stress_ng,
        format: formats::stress_ng,
        ..USUAL
    },
];

/// The files in `folder` and in its folders, from there and in order.
fn files(folder: &Path) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir() {
            found.extend(files(&entry.path())?.into_iter().map(|file| format!("{name}/{file}")));
        } else {
            found.push(name);
        }
    }
    found.sort();
    Ok(found)
}

fn busybox(folder: &Path, _: &List) -> Result<Vec<Job>> {
    let is_test = |file: &String| match file.split('/').collect::<Vec<_>>()[..] {
        ["applets", name] => name.ends_with(".tests"),
        ["applets", _, _] => true,
        ["ash", _, name] => name.ends_with(".tests") && folder.join(file).with_extension("right").exists(),
        _ => false,
    };
    Ok(files(folder)?
        .into_iter()
        .filter(is_test)
        .map(|file| Job::new(&file, format!("exec sh /driver '{file}'")))
        .collect())
}

fn posix(folder: &Path, _: &List) -> Result<Vec<Job>> {
    const INTERFACES: &str = "conformance/interfaces";
    let files = files(&folder.join(INTERFACES))?;
    let names = files.iter().filter_map(|file| file.strip_suffix(".test")).filter(|name| !name.ends_with("buildonly"));
    Ok(names.map(|name| Job::new(name, format!("cd /suite && exec {INTERFACES}/{name}.test"))).collect())
}

/// A line of the list is a program's path and its arguments. Variants of a program are told apart by those.
fn selftests(_: &Path, list: &List) -> Result<Vec<Job>> {
    let job = |line: &String| {
        let (folder, command) = line.rsplit_once('/').unwrap_or((".", line));
        let name = line.replacen(' ', ":", 1).replace(' ', "");
        Job::new(name, format!("cd /suite/{folder} && sh /driver && exec ./{command}"))
    };
    Ok(list.jobs.iter().map(job).collect())
}

/// A line of the list is a module.
fn cpython(_: &Path, list: &List) -> Result<Vec<Job>> {
    let job =
        |module: &String| Job { is_divisible: true, ..Job::new(module, format!("exec python3 /driver {module}")) };
    Ok(list.jobs.iter().map(|module| job(module).with("--without", list.set_aside())).collect())
}

/// A line of the list is a stressor, how many operations its workers do, and any further options.
///
/// It has two workers, unless its name is followed by a colon and another number.
fn stress_ng(_: &Path, list: &List) -> Result<Vec<Job>> {
    let job = |line: &String| {
        let (name, rest) = line.split_once(' ').unwrap_or((line, ""));
        let (name, workers) = name.split_once(':').unwrap_or((name, "2"));
        Job::new(name, format!("cd $(mktemp -d) && exec stress-ng --verify --{name} {workers} --{name}-ops {rest}"))
    };
    Ok(list.jobs.iter().map(job).collect())
}
