//! Tests of the policy, on models of the page tables and of `fs`.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "a test may panic")]

extern crate std;

mod calls;
mod loading;
mod model;

use crate::describe::Listing;
use crate::layout::{Bases, PAGE, USER_END, page_down};
use crate::mapping::Mapping;
use crate::pages::Pages;
use crate::settings::Settings;
use crate::space::Space;
use crate::spaces::Spaces;
use crate::store::Store;
use linux_raw_sys::general::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::prelude::rust_2024::*;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use tessera_api::errno::{EBADF, ENOTTY};
use tessera_api::{FileMapping, FilePages, Handle, MapRequest, MemoryLimits, Requester, SpaceId, Stream, Transfer};
use tessera_sdk::paging::{Access, AddressSpace, Census, Tally};
use tessera_sdk::{Error, Lease, LeaseMut, Result, Shared, Token};

const MIB: u64 = 1 << 20;
const MEMORY: u64 = 512 * MIB;
const STACK_LIMIT: u64 = 8 * MIB;
const READ_WRITE: u32 = PROT_READ | PROT_WRITE;
const ANONYMOUS: u32 = MAP_PRIVATE | MAP_ANONYMOUS;

const FILE: Handle = Handle(1);
const READ_ONLY_FILE: Handle = Handle(2);
const ZERO_DEVICE: Handle = Handle(3);

#[derive(Default)]
struct FakePages {
    /// For each page that is present, a tag for its contents, and its access.
    present: RefCell<BTreeMap<u64, (u64, Access)>>,
    written: RefCell<Vec<(u64, Vec<u8>)>>,
    calls: Cell<u32>,
    is_out_of_memory: Cell<bool>,
}

impl FakePages {
    /// Counts a call, and returns the pages that it is about.
    fn call(&self, start: u64, length: u64) -> Vec<(u64, (u64, Access))> {
        assert!((start | length).is_multiple_of(PAGE) && length > 0 && start + length <= USER_END);
        self.calls.set(self.calls.get() + 1);
        self.present.borrow().range(start..start + length).map(|(&address, &page)| (address, page)).collect()
    }
}

impl Pages for FakePages {
    fn new(_: u32) -> Result<Self> {
        Ok(Self::default())
    }

    fn shared(&self) -> Shared<AddressSpace> {
        Shared::default()
    }

    fn unmap(&self, start: u64, length: u64) -> Result<()> {
        for (address, _) in self.call(start, length) {
            self.present.borrow_mut().remove(&address);
        }
        Ok(())
    }

    fn restrict(&self, start: u64, length: u64, access: Access) -> Result<()> {
        for (address, (tag, had)) in self.call(start, length) {
            self.present.borrow_mut().insert(address, (tag, had & access));
        }
        Ok(())
    }

    fn share(&self, with: &Self, start: u64, length: u64) -> Result<()> {
        if self.is_out_of_memory.get() {
            return Err(Error::NO_MEMORY);
        }
        with.present.borrow_mut().extend(self.call(start, length));
        Ok(())
    }

    fn relocate(&self, from: u64, to: u64, length: u64) -> Result<()> {
        if self.is_out_of_memory.get() {
            return Err(Error::NO_MEMORY);
        }
        assert!(self.call(to, length).is_empty() && (from + length <= to || to + length <= from));
        for (address, page) in self.call(from, length) {
            self.present.borrow_mut().remove(&address);
            self.present.borrow_mut().insert(address - from + to, page);
        }
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.call(page_down(address), PAGE);
        self.written.borrow_mut().push((address, bytes.to_vec()));
        Ok(())
    }

    fn census(&self, start: u64, length: u64) -> Result<Census> {
        let present = self.call(start, length);
        let (pages, lowest) = (present.len() as u64, present.first().map_or(start + length, |page| page.0));
        Ok(Census { private: Tally { pages, exclusive: pages, proportion: pages * PAGE }, lowest, ..Census::default() })
    }
}

#[derive(Default)]
struct FakeFiles {
    contents: Mutex<BTreeMap<u32, Vec<u8>>>,
    pins: AtomicI64,
    closed: Mutex<Vec<Handle>>,
    holes: Mutex<Vec<(u64, u64)>>,
}

impl FileMapping for FakeFiles {
    fn acquire(&self, handle: Handle, _: bool) -> Result<FilePages> {
        if handle == Handle::NONE {
            return Err(EBADF);
        }
        self.pins.fetch_add(1, Relaxed);
        Ok(FilePages {
            object: Shared::from_handle(if handle == ZERO_DEVICE { 0 } else { (1 << 40) + u64::from(handle.0) }),
            size: self.contents.lock().unwrap().get(&handle.0).map_or(0, Vec::len) as u64,
            inode: 70 + u64::from(handle.0),
            pin: handle,
            device: 0x21,
            allowed: if handle == READ_ONLY_FILE { PROT_READ } else { READ_WRITE | PROT_EXEC }.into(),
        })
    }

    fn punch(&self, _: Handle, offset: u64, length: u64) -> Result<()> {
        self.holes.lock().unwrap().push((offset, length));
        Ok(())
    }

    fn release_pages(&self, _: Handle, _: bool) -> Result<()> {
        assert!(self.pins.fetch_sub(1, Relaxed) > 0);
        Ok(())
    }
}

impl Stream for FakeFiles {
    fn readiness(&self) -> Result<Shared<Token>> {
        Err(Error::DENIED)
    }

    fn read(&self, transfer: Transfer, offset: u64, mut into: LeaseMut<'_>) -> Result<usize> {
        let contents = self.contents.lock().unwrap();
        let rest = contents[&transfer.handle.0].get(offset as usize..).unwrap_or_default();
        let length = rest.len().min(into.len());
        into.write(0, &rest[..length]).map(|()| length)
    }

    fn write(&self, _: Transfer, _: u64, _: Lease<'_>) -> Result<usize> {
        Err(EBADF)
    }

    fn control(&self, _: Transfer, _: u32, _: u64, _: Lease<'_>, _: LeaseMut<'_>) -> Result<u64> {
        Err(ENOTTY)
    }

    fn close(&self, handle: Handle) -> Result<()> {
        self.closed.lock().unwrap().push(handle);
        Ok(())
    }
}

/// A manager with one space, which starts empty.
struct System {
    spaces: Spaces<FakePages>,
    files: &'static FakeFiles,
    id: SpaceId,
    limits: MemoryLimits,
}

fn fixed_bases() -> Bases {
    Bases::choose(STACK_LIMIT, 0, false)
}

impl System {
    fn new() -> Self {
        let files: &FakeFiles = Box::leak(Box::default());
        let spaces = Spaces::new(Store::new(files, Settings::new(MEMORY, false)).unwrap()).unwrap();
        let id = spaces.create(|_| Ok(())).unwrap().0.id;
        let system = Self { spaces, files, id, limits: MemoryLimits::NONE };
        system.space(|space| space.lay_out(fixed_bases(), STACK_LIMIT));
        system
    }

    fn request(&self, request: MapRequest, file: Handle) -> Result<u64> {
        self.spaces.map(Requester { space: self.id, limits: self.limits }, request, file).map(|placed| placed.address)
    }

    fn space<T>(&self, work: impl FnOnce(&mut Space<FakePages>) -> T) -> T {
        self.spaces.with(self.id, |space| Ok(work(space))).unwrap()
    }

    fn map(&self, address: u64, length: u64, protection: u32, flags: u32) -> Result<u64> {
        self.request(MapRequest { address, length, offset: 0, protection, flags }, FILE)
    }

    fn mappings(&self) -> Vec<Mapping> {
        self.space(|space| {
            let mappings: Vec<_> = space.tree.within(0, USER_END).collect();
            assert_eq!(space.tree.verify() as usize, mappings.len());
            mappings
        })
    }

    fn maps_text(&self) -> String {
        let path_of = |file: Handle, into: &mut [u8]| {
            let path = std::format!("/file\n{}", file.0);
            into[..path.len()].copy_from_slice(path.as_bytes());
            Ok(path.len())
        };
        String::from_utf8(self.spaces.describe(self.id, Listing::Mappings, path_of).unwrap()).unwrap()
    }

    /// Makes the child the space under test, and destroys the one that was.
    fn switch_to(&mut self, child: SpaceId) {
        self.spaces.destroy(std::mem::replace(&mut self.id, child), || ()).unwrap();
    }

    /// Destroys the space, and checks that nothing is left.
    fn finish(self) {
        self.spaces.destroy(self.id, || ()).unwrap();
        assert_eq!((self.files.pins.load(Relaxed), self.spaces.store.nodes_in_use()), (0, 0));
        assert_eq!(self.spaces.store.settings.committed.load(Relaxed), 0);
    }
}

/// A xorshift generator.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 8) % bound
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }
}
