//! The last service to start: it sets the clock, unpacks the boot archive and runs the first process. From then on it
//! restarts the domains that die, and carries out the commands of `svc`.
//!
//! It reads two boot arguments: `clock=SECONDS`, the time since 1970, and `init=PATH`.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod command;
mod cpio;
mod failure;
mod invoke;
mod reports;
mod requests;
mod samples;
mod supervisor;
mod unpack;

use crate::failure::{Context, Failure, Outcome};
use crate::requests::Request;
use crate::supervisor::Supervisor;
use tessera_api::{Device, DeviceNames, Files, Handles, Stream, Tasks, service_device};
use tessera_sdk::sync::Mutex;
use tessera_sdk::{MemoryObject, Provider, Result, Service, log, system, thread, time};

/// The services that `init` calls.
pub struct Needs {
    /// Takes the archive's names.
    pub files: &'static dyn Files,
    /// Takes its contents.
    pub stream: &'static dyn Stream,
    /// Runs the first process.
    pub tasks: &'static dyn Tasks,
    /// Takes the names of device files.
    pub names: &'static dyn DeviceNames,
    /// The services that offer those.
    pub devices: &'static [Provider<dyn Device>],
}

/// The `init` service.
pub struct Init {
    needs: Needs,
    supervisor: Supervisor,
    /// Each open of `/dev/svc`.
    requests: Mutex<Handles<Request>>,
}

impl Service for Init {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        Ok(Self { needs, supervisor: Supervisor::default(), requests: Mutex::default() })
    }

    fn start(&'static self) -> Result<()> {
        thread::spawn(|| log::error!("no domain can be restarted any more: {:?}", self.supervisor.run()))?;
        thread::spawn(|| {
            if let Err(failure) = self.boot() {
                log::error!("{failure}");
                log::error!("cannot turn the machine off: {:?}", system::power_off(false));
            }
        })
    }
}

impl Init {
    fn boot(&self) -> Outcome<()> {
        let arguments = system::boot_arguments().context("cannot read the boot arguments")?;
        if let Some(seconds) = argument(&arguments, "clock") {
            let nanoseconds = seconds.parse::<u64>().ok().and_then(|seconds| seconds.checked_mul(1_000_000_000));
            let nanoseconds = nanoseconds.ok_or_else(|| {
                Failure::new(format_args!("the boot argument clock={seconds} must be whole seconds since 1970"))
            })?;
            time::set_wall(nanoseconds).context("cannot set the clock")?;
        }
        self.add_devices();
        self.unpack()?;
        let path = argument(&arguments, "init").unwrap_or("/init");
        self.needs.tasks.start_first(path.as_bytes()).context(format_args!("cannot run {path} as the first process"))
    }

    fn add_devices(&self) {
        for (index, Provider { service, nodes, .. }) in self.needs.devices.iter().enumerate() {
            for (node, &(name, permissions)) in nodes.iter().enumerate() {
                let added = self.needs.names.add_device(name.as_bytes(), permissions, service_device(index, node));
                if let Err(failure) = added.context(format_args!("cannot make /dev/{name} for {service}")) {
                    log::error!("{failure}");
                }
            }
        }
    }

    fn unpack(&self) -> Outcome<()> {
        let (object, length) = MemoryObject::archive().context("cannot get the archive")?;
        unpack::unpack(cpio::Reader::new(object, length)?, self.needs.files, self.needs.stream)
    }
}

/// The value of the last `name=value`.
fn argument<'a>(arguments: &'a str, name: &str) -> Option<&'a str> {
    arguments.split_ascii_whitespace().rev().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

#[cfg(test)]
mod tests {
    use super::argument;

    #[test]
    fn the_last_argument_with_the_whole_name_counts() {
        let arguments = "quiet init=/a init=/b=c initrd=x noclock=1";
        assert_eq!((argument(arguments, "init"), argument(arguments, "clock")), (Some("/b=c"), None));
    }
}
