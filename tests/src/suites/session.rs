//! Running a suite's jobs on either kernel, in as many boots as it takes, and keeping what Linux said.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tessera_tests::verdicts::list::List;
use tessera_tests::verdicts::transcript::{Ending, Transcript};
use tessera_tests::verdicts::{Case, Verdict, is_in};

use super::boot::{RUNNER, boot};
use super::catalogue::{Job, Needs, Suite};
use crate::machine::{Arch, Kernel, Machine};
use crate::process::{Finish, tail, tessera};
use crate::programs::{placed, source};

/// The watchdogs end a boot long before this.
const TIMEOUT_SECONDS: u32 = 4 * 60 * 60;

/// A suite that is ready to run.
pub struct Session<'a> {
    suite: &'a Suite,
    list: &'a List,
    arch: Arch,
    /// The cases and groups to run. None means all.
    chosen: &'a [String],
    jobs: Vec<Job>,
    /// The options of `run` that put the suite in the guest.
    options: Vec<OsString>,
    /// Holds the transcript of each command that Linux has run.
    verdicts: PathBuf,
}

impl Suite {
    pub fn machine(&self, arch: Arch, kernel: Kernel) -> Machine {
        let machine = match self.needs {
            Needs::CountedTime => Machine::new(arch, kernel, 1).variant("icount", &["--icount"]),
            Needs::Cpus => Machine::new(arch, kernel, 4),
            Needs::Terminal => Machine::new(arch, kernel, 4).variant("tty", &["--tty"]),
        };
        machine.with_memory("1G").with_timeout(TIMEOUT_SECONDS)
    }
}

impl<'a> Session<'a> {
    /// Builds the suite, or only what the cases in `built` need.
    pub fn new(suite: &'a Suite, list: &'a List, arch: Arch, built: &[String], chosen: &'a [String]) -> Result<Self> {
        let places =
            tessera().args(["suite", suite.name, "--arch", arch.name()]).args(built).finish()?.exits(0)?.stdout();
        let place = |key: &str| places.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        let driver = suite.driver.map(|name| source(&format!("suites/{name}")));
        let mut options = Vec::new();
        for (option, value) in [
            ("--with", place("with").map(OsString::from)),
            ("--add", place("files").map(|files| placed(files.as_ref(), "/suite"))),
            ("--add", driver.as_ref().map(|driver| placed(driver, "/driver"))),
        ] {
            options.extend(value.into_iter().flat_map(|value| [option.into(), value]));
        }

        let mut jobs = (suite.jobs)(Path::new(place("files").unwrap_or_default()), list)?;
        let is_chosen = |job: &Job| chosen.iter().any(|group| is_in(&job.name, group) || is_in(group, &job.name));
        jobs.retain(|job| (chosen.is_empty() || is_chosen(job)) && !list.sets_aside(&job.name));

        let machine = suite.machine(arch, Kernel::Linux).run();
        let programs = [fs::read(source(RUNNER))?, driver.map(fs::read).transpose()?.unwrap_or_default()];
        let key = digest((programs, suite.watchdog, machine.get_args().collect::<Vec<_>>()));
        let verdicts = Path::new(place("verdicts").context("the suite has no folder for verdicts")?).join(key);
        Ok(Self { suite, list, arch, chosen, jobs, options, verdicts })
    }

    /// Whether any of the chosen cases could be this suite's.
    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// The chosen cases as Linux runs them. A job that it has run before is not run again.
    pub fn on_linux(&self, journal: &mut impl Write) -> Result<Vec<Case>> {
        fs::create_dir_all(&self.verdicts)?;
        // Another run that wants the same verdicts waits for these.
        let lock = File::create(self.verdicts.join(digest(self.chosen)).with_extension("lock"))?;
        lock.lock()?;
        let jobs = self.jobs.iter().map(|job| if self.kept(job).is_some() { job.clone() } else { self.narrow(job) });
        self.run(Kernel::Linux, jobs.collect(), journal)
    }

    /// The chosen cases as Tessera runs them, but for jobs that hang Linux too.
    pub fn on_tessera(&self, kernel: Kernel, linux: &[Case], journal: &mut impl Write) -> Result<Vec<Case>> {
        let only_hangs = |job: &Job| {
            let mut cases = linux.iter().filter(|case| is_in(&case.name, &job.name));
            cases.next().is_some_and(|first| first.name == job.name && first.verdict == Verdict::Hang)
        };
        self.run(kernel, self.jobs.iter().filter(|job| !only_hangs(job)).map(|job| self.narrow(job)).collect(), journal)
    }

    fn narrow(&self, job: &Job) -> Job {
        let is_all_chosen = self.chosen.iter().any(|group| is_in(&job.name, group));
        job.clone().with("--only", self.chosen.iter().filter(|_| !is_all_chosen))
    }

    fn run(&self, kernel: Kernel, mut jobs: Vec<Job>, journal: &mut impl Write) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        while !jobs.is_empty() {
            let mut remainders = Vec::new();
            let mut record = |job: &Job, transcript: &Transcript, log: &str| -> Result<()> {
                write!(journal, "=== {}: {}\n{transcript}{log}", job.name, job.command)?;
                let mut found = (self.suite.format)(&job.name, transcript);
                // A method may have taken the process with it, even by exiting with 0.
                if let Some(last) = found.iter().rfind(|case| job.part(&case.name).is_some())
                    && (transcript.ending != Ending::Exit(0) || last.verdict == Verdict::Fail)
                {
                    remainders.push(job.clone().with("--after", [&last.name]));
                }
                for case in found.iter_mut().filter(|case| case.verdict != Verdict::Pass) {
                    case.output += log;
                }
                cases.extend(found);
                Ok(())
            };

            let mut waiting = Vec::new();
            for job in jobs {
                match self.kept(&job).filter(|_| kernel == Kernel::Linux) {
                    Some(transcript) => record(&job, &transcript, "")?,
                    None => waiting.push(job),
                }
            }
            let mut waiting = waiting.iter();
            let commands: Vec<_> = waiting.clone().map(|job| job.command.as_str()).collect();
            if !commands.is_empty() {
                let machine = self.suite.machine(self.arch, kernel);
                boot(machine, &self.options, self.suite.watchdog, &commands, |transcript, log| {
                    let job = waiting.next().context("the runner ran too many jobs")?;
                    if kernel == Kernel::Linux {
                        self.keep(job, &transcript, &log)?;
                    }
                    record(job, &transcript, &log)
                })?;
            }
            jobs = remainders.into_iter().chain(waiting.cloned()).collect();
        }
        // Nothing excuses a stop, and a job that went wrong explains why a chosen case of it did not run.
        let is_chosen = |name| self.chosen.iter().any(|group| is_in(name, group) || is_in(group, name));
        let counts = |name| (self.chosen.is_empty() || is_chosen(name)) && !self.list.sets_aside(name);
        Ok(cases.iter().filter(|case| case.verdict == Verdict::Stop || counts(&case.name)).cloned().collect())
    }

    fn kept(&self, job: &Job) -> Option<Transcript> {
        Transcript::parse(&fs::read_to_string(self.verdicts.join(digest(&job.command))).ok()?)
    }

    /// Keeps a transcript of Linux's, unless the host's load could have decided it.
    fn keep(&self, job: &Job, transcript: &Transcript, log: &str) -> Result<()> {
        let said = || tail(format!("{transcript}{log}").as_bytes());
        ensure!(transcript.ending != Ending::Stopped, "Linux stopped during {}\n{}", job.name, said());
        if self.suite.needs == Needs::CountedTime || transcript.ending == Ending::Exit(0) {
            let file = tempfile::NamedTempFile::new_in(&self.verdicts)?;
            fs::write(&file, transcript.to_string())?;
            file.persist(self.verdicts.join(digest(&job.command)))?;
        }
        Ok(())
    }
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
