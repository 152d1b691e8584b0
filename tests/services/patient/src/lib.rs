//! A service that falls ill on request, in the ways that safe Rust can. The tests' profile places it in IC1 and in IC2.
//!
//! Programs call it without `init` in between through its device file: `write` does some work in both patients, `read`
//! sleeps in this one, and `ioctl` sleeps in the one whose class is the argument.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::vec::Vec;
use core::hint::black_box;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tessera_api::readiness::{Readiness, WRITABLE};
use tessera_api::{Device, Transfer};
use tessera_sdk::device::Console;
use tessera_sdk::fallible::TryGrow;
use tessera_sdk::supervision::{self, Domain};
use tessera_sdk::sync::{Condvar, Mutex};
use tessera_sdk::time::{self, FOREVER};
use tessera_sdk::{Error, Key, Label, Lease, LeaseMut, MemoryObject, Registry, Result, Service, Shared, Table, Token};
use tessera_sdk::{interface, lasting, thread};

/// The bytes of the memory object that each life fills.
const OBJECT_SIZE: usize = 64 * 1024;

/// What the tests ask of it.
#[interface]
pub trait Patient {
    /// Repeats its arguments.
    fn echo(&self, number: i16, flag: bool, text: &str, bytes: &[u8]) -> Result<Label>;
    /// Stores a number, and gives its key.
    fn store(&self, number: u64) -> Result<u64>;
    /// The number under a key.
    fn fetch(&self, key: u64) -> Result<u64>;
    /// Dies: by `panic`, `spin`, `relock` or `hoard`.
    fn collapse(&self, how: &str) -> Result<()>;
    /// Works for this long, and checks in meanwhile.
    fn toil(&self, milliseconds: u64) -> Result<()>;
    /// Has its next starts panic.
    fn sabotage(&self, starts: u32) -> Result<()>;
    /// Tries for what its manifest does not declare.
    fn overreach(&self, what: &str) -> Result<()>;
    /// Takes this much memory, and gives it back.
    fn borrow(&self, kibibytes: usize) -> Result<()>;
    /// Gives the patient of a class a capability to its object.
    fn lend(&self, class: u64) -> Result<()>;
    /// Holds on to a capability.
    fn keep(&self, object: Shared<MemoryObject>) -> Result<()>;
    /// The first byte of that object.
    fn read_kept(&self) -> Result<u8>;
    /// Counts in a table of its own, and gives the table.
    fn count(&self) -> Result<Shared<Token>>;
    /// Reads that count of the patient of a class, through the view that it got the first time.
    fn watch(&self, class: u64) -> Result<u32>;
    /// Sleeps until the next release.
    fn sleep(&self) -> Result<()>;
    /// Ends every sleep.
    fn release(&self) -> Result<()>;
}

/// Both patients, of which it is one.
pub struct Needs {
    /// The one in IC1.
    pub ic1: &'static dyn Patient,
    /// The one in IC2.
    pub ic2: &'static dyn Patient,
}

/// The service.
pub struct Ward {
    needs: Needs,
    numbers: Mutex<Registry<u64>>,
    object: MemoryObject,
    kept: Mutex<Shared<MemoryObject>>,
    releases: Mutex<u64>,
    released: Condvar,
    counter: Table<AtomicU32>,
    view: Mutex<Option<Table<AtomicU32>>>,
    readiness: Readiness,
    failures_left: &'static AtomicU32,
}

fn filled(length: usize, byte: u8) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_resize_with(length, || byte).map(|()| black_box(bytes))
}

impl Service for Ward {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        let (readiness, failures_left) = (Readiness::new()?, lasting::<AtomicU32>(|_| {})?);
        assert!(failures_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err(), "sabotaged");
        let object = MemoryObject::new(0)?;
        object.write(0, filled(OBJECT_SIZE, 42)?[..].into())?;
        let (numbers, kept, releases, released, view) = Default::default();
        let counter = Table::new(1)?;
        Ok(Self { needs, numbers, object, kept, releases, released, counter, view, readiness, failures_left })
    }

    /// Each life has a thread of its own, for its death to end.
    fn start(&'static self) -> Result<()> {
        thread::spawn(|| _ = time::sleep_until(FOREVER))
    }
}

impl Ward {
    fn peer(&self, class: u64) -> &dyn Patient {
        if class == 1 { self.needs.ic1 } else { self.needs.ic2 }
    }
}

impl Patient for Ward {
    fn echo(&self, number: i16, flag: bool, text: &str, bytes: &[u8]) -> Result<Label> {
        Label::new(format_args!("{number} {flag} {text} {}", bytes.escape_ascii()))
    }

    fn store(&self, number: u64) -> Result<u64> {
        self.numbers.lock().insert(number).map(|key| key.0)
    }

    fn fetch(&self, key: u64) -> Result<u64> {
        self.numbers.lock().get(Key(key)).copied()
    }

    fn collapse(&self, how: &str) -> Result<()> {
        match how {
            "panic" => panic!("the patient was asked to panic"),
            "spin" => while black_box(true) {},
            "relock" => drop([self.releases.lock(), self.releases.lock()]),
            "hoard" => drop(black_box(alloc::vec![1u8; 8 << 20])),
            _ => return Err(Error::INVALID),
        }
        Ok(())
    }

    fn toil(&self, milliseconds: u64) -> Result<()> {
        let end = time::monotonic() + milliseconds * time::MILLISECOND;
        while time::monotonic() < end {
            filled(OBJECT_SIZE, 0).and_then(|_| thread::check_in())?;
        }
        Ok(())
    }

    fn sabotage(&self, starts: u32) -> Result<()> {
        self.failures_left.store(starts, Relaxed);
        Ok(())
    }

    fn overreach(&self, what: &str) -> Result<()> {
        match what {
            "uart" => Console::acquire().map(drop),
            "clock" => time::set_wall(time::wall()),
            "supervision" => Domain(0).kill(),
            // The first endpoint is one of `fs`.
            "interface" => supervision::describe(0, None, &mut [0; 64]).map(drop),
            // Other domains hold objects under many of these numbers.
            "capability" => {
                let guesses = (0..1 << 16).map(|guess: u64| Shared::from_handle((guess >> 8) << 32 | guess & 0xff));
                let own = [self.object.shared(), *self.kept.lock()];
                let mut found = guesses.filter(|guess| !own.contains(guess));
                let is_readable = |guess: Shared<MemoryObject>| guess.read(0, [0][..].as_mut().into()).is_ok();
                if found.any(is_readable) { Ok(()) } else { Err(Error::BAD_HANDLE) }
            }
            "table" => Table::<AtomicU32>::new(1 << 20).map(drop),
            "threads" => (0..64).try_for_each(|_| thread::spawn(|| _ = time::sleep_until(FOREVER))),
            _ => Err(Error::INVALID),
        }
    }

    fn borrow(&self, kibibytes: usize) -> Result<()> {
        filled(kibibytes << 10, 1).map(drop)
    }

    fn lend(&self, class: u64) -> Result<()> {
        self.peer(class).keep(self.object.shared())
    }

    fn keep(&self, object: Shared<MemoryObject>) -> Result<()> {
        *self.kept.lock() = object;
        Ok(())
    }

    fn read_kept(&self) -> Result<u8> {
        let mut byte = [0];
        self.kept.lock().read(0, byte[..].as_mut().into()).map(|()| byte[0])
    }

    fn count(&self) -> Result<Shared<Token>> {
        self.counter.reach(0)?.fetch_add(1, Relaxed);
        Ok(self.counter.shared())
    }

    fn watch(&self, class: u64) -> Result<u32> {
        let (table, mut view) = (self.peer(class).count()?, self.view.lock());
        let view = if let Some(view) = &mut *view { view } else { view.insert(Table::open(table)?) };
        view.reach(0).map(|count| count.load(Relaxed))
    }

    fn sleep(&self) -> Result<()> {
        let mut releases = self.releases.lock();
        let seen = *releases;
        while *releases == seen {
            let outcome;
            (releases, outcome) = self.released.wait(releases, FOREVER);
            outcome?;
        }
        Ok(())
    }

    fn release(&self) -> Result<()> {
        *self.releases.lock() += 1;
        self.released.notify_all();
        Ok(())
    }
}

impl Device for Ward {
    fn readiness(&self) -> Result<Shared<Token>> {
        Ok(self.readiness.shared())
    }

    fn open(&self, _: Transfer, _: u32) -> Result<u32> {
        self.readiness.reserve(0)?;
        self.readiness.publish(0, WRITABLE);
        Ok(0)
    }

    fn read(&self, _: Transfer, _: LeaseMut<'_>) -> Result<usize> {
        self.sleep().map(|()| 0)
    }

    fn write(&self, _: Transfer, from: Lease<'_>) -> Result<usize> {
        let mut bytes = filled(from.len(), 0)?;
        let _held = self.numbers.lock();
        from.read(0, &mut bytes)?;
        [1, 2].into_iter().try_for_each(|class| self.lend(class)).map(|()| bytes.len())
    }

    fn control(&self, _: Transfer, _: u32, class: u64, _: Lease<'_>, _: LeaseMut<'_>) -> Result<u64> {
        self.peer(class).sleep().map(|()| 0)
    }
}
