//! The whole-system tests: which test runs on which machine.

mod applications;
mod authoring;
mod batch;
mod contract;
mod file_systems;
mod isolation;
mod machine;
mod memory;
mod native;
mod process;
mod profiles;
mod programs;
mod suites;
mod supervision;
mod terminal;
mod usage;

use libtest_mimic::{Arguments, Trial};

use machine::{Arch, Kernel, Machine};

fn trials(arch: Arch) -> Vec<Trial> {
    let linux = Machine::new(arch, Kernel::Linux, 4);
    let balanced = Machine::new(arch, Kernel::Tessera("balanced"), 4);
    let mut matrix = vec![linux];
    let mut trials = Vec::new();

    for profile in ["balanced", "strict", "fast"] {
        let [one, four] = [1, 4].map(|cpus| Machine::new(arch, Kernel::Tessera(profile), cpus));
        matrix.extend([one, four]);
        trials.push(four.trial("domains", profiles::domains_are_as_placed));
        trials.push(one.trial("anonymous_faults_make_no_rpc", memory::anonymous_faults_make_no_rpc));
    }
    if arch == Arch::Aarch64 {
        matrix.extend([balanced.variant("gic2", &["--gic", "2"]), balanced.variant("el2", &["--el2"])]);
    }
    for machine in matrix {
        trials.push(machine.trial("abi", batch::abi));
        trials.push(machine.trial("shell", batch::shell));
        trials.push(machine.trial("terminal", terminal::interactive_session));
    }

    trials.push(balanced.with_memory("6G").trial("memory_above_4_gib", memory::above_4_gib_is_usable));
    trials.push(balanced.trial("every_call_succeeds", batch::every_call_succeeds));
    trials.extend(contract::on_either_kernel(linux));
    trials.extend(contract::on_either_kernel(balanced));
    trials.extend(contract::on_tessera(balanced));
    trials.extend(isolation::trials(arch));
    trials.extend(supervision::trials(arch));
    trials.extend(authoring::trials(arch));
    trials.extend(usage::trials(arch));
    trials.push(file_systems::trial(arch));
    trials.extend(native::trials(arch));
    trials.extend(applications::trials(arch));
    trials.extend(suites::trials(arch));
    trials
}

fn main() -> std::process::ExitCode {
    let trials = Arch::ALL.into_iter().flat_map(trials).chain(profiles::refusals()).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
