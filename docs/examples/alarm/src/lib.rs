//! `/dev/alarm`: write a number of milliseconds, and the file becomes readable when they have passed.
#![no_std]
#![forbid(unsafe_code)]

use tessera_api::errno::{EAGAIN, EINVAL};
use tessera_api::readiness::{READABLE, Readiness, WRITABLE};
use tessera_api::{Device, Handle, Handles, Processes, Transfer, parse_tunable};
use tessera_sdk::sync::Mutex;
use tessera_sdk::time::{self, FOREVER, MILLISECOND, Timer};
use tessera_sdk::{Label, Lease, LeaseMut, Result, Service, Shared, Token};

/// A field for each entry of `needs` in the manifest.
pub struct Needs {
    /// Says who a caller is.
    pub processes: &'static dyn Processes,
}

/// The service.
pub struct Alarm {
    needs: Needs,
    /// When each open file rings.
    deadlines: Mutex<Handles<u64>>,
    readiness: Readiness,
    timer: Timer,
}

impl Service for Alarm {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        Ok(Self { needs, deadlines: Mutex::default(), readiness: Readiness::new()?, timer: Timer::default() })
    }

    fn start(&'static self) -> Result<()> {
        self.timer.start(|| self.ring())
    }
}

impl Alarm {
    /// Wakes the readers whose time has come, and sets the timer for the next.
    fn ring(&self) {
        let (mut deadlines, now, mut next) = (self.deadlines.lock(), time::monotonic(), FOREVER);
        for (handle, &mut deadline) in deadlines.iter() {
            if deadline > now {
                next = next.min(deadline);
            } else if self.readiness.events(handle.0) & READABLE == 0 {
                self.readiness.publish(handle.0, READABLE | WRITABLE);
            }
        }
        self.timer.set(next);
    }
}

impl Device for Alarm {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.readiness.shared())
    }

    fn open(&self, Transfer { handle, .. }: Transfer, _node: u32) -> Result<u32> {
        self.readiness.reserve(handle.0)?;
        self.deadlines.lock().insert(handle, FOREVER)?;
        self.readiness.publish(handle.0, WRITABLE);
        Ok(handle.0)
    }

    fn write(&self, Transfer { handle, .. }: Transfer, from: Lease<'_>) -> Result<usize> {
        let mut room = [0; 16];
        let text = room.get_mut(..from.len()).ok_or(EINVAL)?;
        from.read(0, text)?;
        let delay = parse_tunable(text, 0..=u64::from(u32::MAX))? * MILLISECOND;
        let mut deadlines = self.deadlines.lock();
        *deadlines.get(handle)? = time::monotonic() + delay;
        self.readiness.publish(handle.0, WRITABLE);
        self.timer.set(0);
        Ok(from.len())
    }

    fn read(&self, Transfer { handle, credential, .. }: Transfer, mut into: LeaseMut<'_>) -> Result<usize> {
        let user = self.needs.processes.credentials(credential)?.user.real;
        let mut deadlines = self.deadlines.lock();
        let deadline = Some(deadlines.get(handle)?).filter(|deadline| **deadline <= time::monotonic()).ok_or(EAGAIN)?;
        let message = Label::new(format_args!("wake up, user {user}\n"))?;
        let length = message.as_str().len().min(into.len());
        // The copy comes before any change: if it fails with `RETRY`, the call is made again.
        into.write(0, &message.as_str().as_bytes()[..length])?;
        *deadline = FOREVER;
        self.readiness.publish(handle.0, WRITABLE);
        Ok(length)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        self.deadlines.lock().remove(handle).map(drop)
    }
}

#[test]
fn it_rings_once_for_the_reader() -> Result<()> {
    use tessera_api::{Credentials, FakeProcesses};
    use tessera_sdk::testing;

    let processes = testing::peer(FakeProcesses::default().on_credentials(|_| Ok(Credentials::ROOT)));
    let (alarm, file, mut room) = (testing::start::<Alarm>(Needs { processes })?, Transfer::default(), [0; 32]);
    let slot = alarm.open(file, 0)?;
    alarm.write(file, b"2\n"[..].into())?;
    while alarm.readiness.events(slot) & READABLE == 0 {
        time::sleep_until(time::monotonic() + MILLISECOND)?;
    }
    let length = alarm.read(file, room[..].as_mut().into())?;
    assert_eq!(&room[..length], b"wake up, user 0\n");
    assert_eq!(alarm.read(file, room[..].as_mut().into()), Err(EAGAIN));
    Ok(())
}
