//! Outside suites, with the reference kernel deciding which of their cases must pass.

mod boot;
mod catalogue;
mod session;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use tessera_tests::verdicts::judge::{Judgement, judge};
use tessera_tests::verdicts::list::List;
use tessera_tests::verdicts::transcript::Ending;
use tessera_tests::verdicts::{Case, Verdict};

use self::catalogue::{SUITES, Suite};
use self::session::Session;
use crate::machine::{Arch, Kernel, Machine, trial};
use crate::process::tail;
use crate::programs::source;

/// How many problems are shown with their output. The results have them all.
const MOST_EXPLAINED: usize = 10;

/// How much of a suite to run.
#[derive(PartialEq)]
enum Extent {
    Quick,
    Full,
    Chosen(Vec<String>),
}

impl Extent {
    fn asked_for() -> Self {
        let cases = std::env::var("TESSERA_CASES").unwrap_or_default();
        match cases.split_whitespace().map(str::to_owned).collect::<Vec<_>>() {
            cases if !cases.is_empty() => Self::Chosen(cases),
            _ if std::env::var_os("TESSERA_FULL").is_some() => Self::Full,
            _ => Self::Quick,
        }
    }
}

pub fn trials(arch: Arch) -> Vec<Trial> {
    let balanced = Machine::new(arch, Kernel::Tessera("balanced"), 1).variant("icount", &["--icount"]);
    let mut trials = vec![balanced.trial("runner", the_runner_tells_endings_apart)];
    for suite in &SUITES {
        for kernel in [Kernel::Linux].into_iter().chain(suite.profiles.iter().copied().map(Kernel::Tessera)) {
            let name = format!("{}/{}/suite/{}", arch.name(), kernel.name(), suite.name);
            trials.push(trial(name.clone(), move || check(suite, arch, kernel, &name)));
        }
    }
    trials
}

/// Gets Linux's verdicts and checks their number. If `kernel` is Tessera, it then judges that by them.
fn check(suite: &Suite, arch: Arch, kernel: Kernel, name: &str) -> Result<()> {
    let path = source(&format!("suites/{}.toml", suite.name));
    let list = List::parse(&fs::read_to_string(&path)?, arch.name()).with_context(|| path.display().to_string())?;
    let extent = Extent::asked_for();
    let (built, chosen, fewest): (&[_], &[_], _) = match &extent {
        Extent::Quick => (&list.quick, &list.quick, list.fewest.quick),
        Extent::Full => (&[], &[], list.fewest.full),
        Extent::Chosen(cases) => (&[], cases, 0),
    };
    let session = Session::new(suite, &list, arch, built, chosen)?;
    ensure!(session.has_jobs(), "{} has no such cases", suite.name);
    let results = results_path(name, &extent)?;
    let mut journal = File::create(results.with_extension("log"))?;
    let show = |cases: &[Case]| {
        for case in cases.iter().filter(|_| matches!(extent, Extent::Chosen(_))) {
            println!("--- {name}: {} {}\n{}", case.name, case.verdict, tail(case.output.as_bytes()));
        }
    };

    let linux =
        if kernel == Kernel::Linux { session.on_linux(&mut journal) } else { session.on_linux(&mut io::sink()) }?;
    ensure!(!linux.is_empty(), "{} has no such cases", suite.name);
    let on_linux = linux.iter().filter(|case| case.verdict == Verdict::Pass).count();
    if kernel == Kernel::Linux {
        show(&linux);
        fs::write(&results, linux.iter().map(|case| format!("{} {}\n", case.verdict, case.name)).collect::<String>())?;
        println!("{name}: {on_linux} of {} cases pass; see {}", linux.len(), results.display());
    }
    ensure!(on_linux >= fewest, "only {on_linux} cases pass on Linux, where {fewest} should");
    if kernel == Kernel::Linux {
        return Ok(());
    }

    let tessera = session.on_tessera(kernel, &linux, &mut journal)?;
    show(&tessera);
    report(name, &judge(&linux, &tessera, &list, extent == Extent::Full), &results)
}

/// A file under `target/suites`. A small run leaves the results of a full one alone.
fn results_path(name: &str, extent: &Extent) -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("suites");
    fs::create_dir_all(&folder)?;
    let extent = match extent {
        Extent::Quick => "quick",
        Extent::Full => "full",
        Extent::Chosen(_) => "chosen",
    };
    Ok(folder.join(format!("{}-{extent}.txt", name.replace("/suite/", "-").replace('/', "-"))))
}

fn report(name: &str, judgement: &Judgement<'_>, results: &Path) -> Result<()> {
    let Judgement { required, passed, listed, problems, table } = judgement;
    let share = 100.0 * *passed as f64 / (*required).max(1) as f64;
    let summary = format!(
        "{name}: {passed} of Linux's {required} cases pass ({share:.1}%), {listed} fail as listed, {} problems",
        problems.len()
    );
    println!("{summary}; see {}", results.display());

    let mut file = File::create(results)?;
    writeln!(file, "{summary}\n\nLinux Tessera")?;
    for (name, linux, tessera) in table {
        let [linux, tessera] = [linux, tessera].map(|verdict| verdict.map_or("-".to_owned(), |it| it.to_string()));
        writeln!(file, "{linux:<5} {tessera:<7} {name}")?;
    }
    let mut shown = String::new();
    for (index, (problem, case)) in problems.iter().enumerate() {
        let explained =
            format!("\n--- {problem}\n{}", case.map(|case| tail(case.output.as_bytes())).unwrap_or_default());
        write!(file, "{explained}")?;
        if index < MOST_EXPLAINED {
            shown += &explained;
        }
    }
    ensure!(problems.is_empty(), "{summary}; see {}{shown}", results.display());
    Ok(())
}

fn the_runner_tells_endings_apart(machine: Machine) -> Result<()> {
    let run = |commands: &[&str]| -> Result<Vec<_>> {
        let mut endings = Vec::new();
        boot::boot(machine, &[], 5, commands, |transcript, _| {
            endings.push((transcript.output, transcript.ending));
            Ok(())
        })?;
        Ok(endings)
    };
    let slow = "for step in 1 2 3; do sleep 3; echo -n $step; done";
    let endings = run(&["sleep 99 & echo -n left; exit 3", "kill -9 $$", slow, "echo -n stuck; sleep 99", "true"])?;
    let expected =
        [("left", Ending::Exit(3)), ("", Ending::Signal(9)), ("123", Ending::Exit(0)), ("stuck", Ending::Hung)];
    ensure!(endings == expected.map(|(output, ending)| (output.to_owned(), ending)), "the jobs gave {endings:?}");
    let endings = run(&["poweroff -f", "true"])?;
    ensure!(endings == [(String::new(), Ending::Stopped)], "powering off gave {endings:?}");
    Ok(())
}
