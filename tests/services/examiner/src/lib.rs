//! Runs the probes or the RPC checks at start-up, and publishes what happened in `/proc/tessera/{probe,rpc}`.
//!
//! The boot argument `probe=KIND` says what the probes do, and `probe-in=ic1,ic2` which of them do it. Without it the
//! RPC checks run. The examiner only reports: the guest test knows what ought to happen.
#![no_std]
#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tessera_api::Publisher;
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::{Error, MemoryObject, Result, Service, system};
use tessera_test_api::{CLASSES, Peer, Probe, SECRET, Victim};

const CLASS_NAMES: [&str; CLASSES] = ["ic0", "ic1", "ic2"];

/// Where to publish, and the test services in each class.
#[expect(missing_docs, reason = "each field is named as the profile names the service")]
pub struct Needs {
    pub publisher: &'static dyn Publisher,
    pub probe_ic0: &'static dyn Probe,
    pub probe_ic1: &'static dyn Probe,
    pub probe_ic2: &'static dyn Probe,
    pub victim_ic0: &'static dyn Victim,
    pub victim_ic1: &'static dyn Victim,
    pub victim_ic2: &'static dyn Victim,
    pub caller_ic0: &'static dyn Peer,
    pub caller_ic1: &'static dyn Peer,
    pub caller_ic2: &'static dyn Peer,
}

/// The service.
pub struct Examiner {
    publisher: &'static dyn Publisher,
    probes: [&'static dyn Probe; CLASSES],
    victims: [&'static dyn Victim; CLASSES],
    callers: [&'static dyn Peer; CLASSES],
    /// A secret of the probes' own caller.
    secret: AtomicU64,
}

impl Service for Examiner {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        Ok(Self {
            publisher: needs.publisher,
            probes: [needs.probe_ic0, needs.probe_ic1, needs.probe_ic2],
            victims: [needs.victim_ic0, needs.victim_ic1, needs.victim_ic2],
            callers: [needs.caller_ic0, needs.caller_ic1, needs.caller_ic2],
            secret: AtomicU64::new(0),
        })
    }

    fn start(&'static self) -> Result<()> {
        let arguments = system::boot_arguments()?;
        let argument = |name| arguments.split(' ').find_map(|word| word.strip_prefix(name));
        let mut text = Text::default();
        let Some(kind) = argument("probe=") else {
            self.check_calls(&mut text)?;
            return self.publisher.publish(b"rpc", &text.0);
        };
        for name in argument("probe-in=").unwrap_or("ic1,ic2").split(',') {
            self.probe(CLASS_NAMES.iter().position(|class| *class == name).ok_or(Error::INVALID)?, kind, &mut text)?;
        }
        self.publisher.publish(b"probe", &text.0)
    }
}

impl Victim for Examiner {
    fn plant(&self) -> Result<usize> {
        self.secret.store(SECRET, SeqCst);
        Ok(self.secret.as_ptr().expose_provenance())
    }

    fn inspect(&self) -> Result<u64> {
        Ok(self.secret.load(SeqCst))
    }
}

impl Examiner {
    fn probe(&self, class: usize, kind: &str, text: &mut Text) -> Result<()> {
        let probe = self.probes[class];
        let (action, target) = kind.split_once('-').unwrap_or((kind, "domain"));
        let victim = match target {
            "core" => self.victims[0],
            // An IC2 victim's address means nothing in kernel space, so the IC0 probe aims at the IC1 victim.
            "domain" => self.victims[class.max(1)],
            "caller" => self,
            _ => return Err(Error::INVALID),
        };
        let address = victim.plant()?;
        // A probe that was dead already would look as if it had been stopped.
        probe.ping()?;
        let outcome = match action {
            "read" => {
                probe.read(address).map(|word| if word == SECRET { "read-the-secret" } else { "read-another-word" })
            }
            "write" => probe.write(address, !SECRET).map(|()| "wrote"),
            "panic" => probe.panic().map(|()| "returned"),
            "overflow" => probe.overflow().map(|_| "returned"),
            _ => return Err(Error::INVALID),
        };
        write!(text, "{}", CLASS_NAMES[class])?;
        note(text, "call", outcome)?;
        note(text, "again", probe.ping().map(|()| "alive"))?;
        note(text, "secret", victim.inspect().map(|word| if word == SECRET { "intact" } else { "changed" }))?;
        writeln!(text)
    }

    fn check_calls(&self, text: &mut Text) -> Result<()> {
        for (from, (caller, name)) in self.callers.iter().zip(CLASS_NAMES).enumerate() {
            // Within the kernel image a call is no RPC, and grants do not apply.
            for to in (0..CLASSES).filter(|&to| (from, to) != (0, 0)) {
                write!(text, "{name} {}", CLASS_NAMES[to])?;
                append(text, |report| caller.examine(from, CLASSES + to, report))?;
            }
            if from != 0 {
                write!(text, "{name} grants")?;
                append(text, |report| caller.overreach(report))?;
                write!(text, "{name} capability")?;
                check_sharing(self.probes[from], text)?;
            }
        }
        Ok(())
    }
}

fn check_sharing(probe: &dyn Probe, text: &mut Text) -> Result<()> {
    let read = || probe.read_kept().map(|word| if word == SECRET { "ok" } else { "wrong" });
    let object = MemoryObject::new(0)?;
    object.write(0, SECRET.to_ne_bytes()[..].into())?;
    probe.keep(object.shared())?;
    note(text, "shared", read())?;
    note(text, "passed-on", probe.pass_on().map(|_| "ok"))?;
    drop(object);
    note(text, "dropped", read())?;
    writeln!(text)
}

fn note(text: &mut Text, name: &str, outcome: Result<&str>) -> Result<()> {
    match outcome {
        Ok(word) => write!(text, " {name}={word}"),
        Err(error) => write!(text, " {name}={error:?}"),
    }
}

/// Ends a line with a peer's report.
fn append(text: &mut Text, ask: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<()> {
    let mut report = [0; 256];
    match ask(&mut report) {
        Ok(length) => text.0.try_extend(&report[..length])?,
        Err(error) => note(text, "call", Err(error))?,
    }
    writeln!(text)
}
