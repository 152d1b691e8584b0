//! Stands in for the shim, `mm`, `fs` and `tty`, and records what they are asked.

use super::*;

/// Methods that the service has no reason to call.
macro_rules! unused {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self $(, _: $argument)*) -> Result<unused!(@or_nothing $($result)?)> {
            std::panic!(concat!(stringify!($name), " was called"))
        })*
    };
    (@or_nothing) => { () };
    (@or_nothing $result:ty) => { $result };
}

#[derive(Default)]
pub struct Peers {
    pub signals: Mutex<Vec<(Pid, SignalInfo)>>,
    pub closed: Mutex<Vec<Handle>>,
    pub ended: Mutex<Vec<u32>>,
    level: Mutex<u32>,
}

/// Every process has these descriptors open, each on the handle with its number.
const DESCRIPTORS: [u32; 2] = [0, 50];
/// The length of the mount table, which is more than a first try has room for.
pub const MOUNT_TABLE: usize = 5000;

impl Tasks for Peers {
    fn signal(&self, process: Pid, signal: SignalInfo) -> Result<()> {
        self.signals.lock().push((process, signal));
        Ok(())
    }

    fn signal_about_child(&self, process: Pid, signal: SignalInfo, _: [u64; 2]) -> Result<()> {
        self.signal(process, signal)
    }

    fn inspect(&self, _: Pid) -> Result<TaskSnapshot> {
        Ok(TaskSnapshot { threads: 1, usage: Usage { faults: 7, ..Usage::default() }, ..TaskSnapshot::default() })
    }

    unused! {
        start_first(&[u8]);
    }
}

impl Inspection for Peers {
    fn thread(&self, process: Pid, _: Pid) -> Result<ThreadSnapshot> {
        Ok(ThreadSnapshot { context: ContextId(process.0), ..ThreadSnapshot::default() })
    }

    fn calling_thread(&self, process: Pid) -> Result<Pid> {
        Ok(process)
    }

    fn descriptor(&self, _: Pid, _: Pid, from: u32) -> Result<Descriptor> {
        let number = DESCRIPTORS.into_iter().find(|&number| number >= from).ok_or(ENOENT)?;
        Ok(Descriptor { number, handle: Handle(number), flags: O_WRONLY })
    }

    fn landmarks(&self, _: Pid, _: SpaceId) -> Result<Landmarks> {
        Ok(Landmarks { stack: 0, arguments: 0, environment: 3, end: 7 })
    }

    fn read_memory(&self, _: Pid, _: SpaceId, address: u64, into: LeaseMut<'_>) -> Result<usize> {
        copy_out(&b"sh\0A=b\0"[address as usize..][..into.len()], into)
    }

    unused! {
        describe_descriptor(Pid, Pid, u32, LeaseMut<'_>) -> usize;
        auxiliary_vector(Pid, SpaceId, LeaseMut<'_>) -> usize; write_memory(Pid, SpaceId, u64, Lease<'_>) -> usize;
        release_tracee(Pid, Pid, u32); processor(u32) -> Processor;
    }
}

impl Reports for Peers {
    const REPORTS: &[Report<Self>] = &[
        Report::new("net/peers", |_, _, _| Ok(())),
        Report::tunable(
            "sys/peers/level",
            |peers, _, text| writeln!(text, "{}", *peers.level.lock()),
            |peers, text| parse_tunable(text, ..10).map(|level| *peers.level.lock() = level),
        ),
    ];
}

impl Memory for Peers {
    fn usage(&self, _: SpaceId) -> Result<SpaceUsage> {
        Ok(SpaceUsage { virtual_pages: 10, resident_pages: 3, ..SpaceUsage::default() })
    }

    /// A space has as many pages as its number says, and the highest is being freed.
    fn footprint(&self, space: SpaceId) -> Result<u64> {
        if space.0 == u64::MAX { Err(ESRCH) } else { Ok(space.0) }
    }

    unused! {
        drop_copies(Cut);
        set_vdso(Shared<MemoryObject>, u64); load_program(Origin, u64, u32) -> Program; fork(SpaceId) -> Space;
        destroy(SpaceId) -> u64; map(Requester, MapRequest, Handle) -> Placed; unmap(SpaceId, u64, u64);
        protect(Requester, u64, u64, u32); remap(Requester, u64, u64, u64, u32, u64) -> Placed;
        remap_pages(SpaceId, u64, u64, u64) -> Placed; set_break(Requester, u64) -> Placed;
        advise(SpaceId, u64, u64, u32); sync(SpaceId, u64, u64, u32); lock(Requester, u64, u64, bool);
        unlock(SpaceId, u64, u64); lock_all(Requester, u32); seal(SpaceId, u64, u64); bind(SpaceId, u64, u64, u32);
        extent(SpaceId, u64) -> Extent; set_stack_limit(SpaceId, u64); describe(SpaceId, LeaseMut<'_>) -> usize;
        describe_pages(SpaceId, bool, LeaseMut<'_>) -> usize; commitment() -> [u64; 2];
    }
}

impl Files for Peers {
    fn path_of(&self, origin: Origin, into: &mut [u8]) -> Result<usize> {
        copy_out(format!("/file{}", origin.at.0).as_bytes(), into.into())
    }

    fn umask(&self, _: ContextId) -> Result<u32> {
        Ok(0o22)
    }

    fn mount_table(&self, into: LeaseMut<'_>) -> Result<usize> {
        copy_out(&vec![b'm'; MOUNT_TABLE.min(into.len())], into)
    }

    unused! {
        open(Origin, &[u8], u32, u32) -> Opened; open_resolving(Origin, &[u8], u32, u32, u32) -> Opened;
        open_pseudo_terminal(Origin, u32, u32) -> Opened; open_memory(CredentialId, &[u8], u32) -> Opened;
        open_executable(Origin, &[u8], u32) -> Executable; open_anonymous(CredentialId, u32, &[u8]) -> Opened;
        pipe(CredentialId) -> [Opened; 2]; pipe_capacity(Handle, CredentialId, u64) -> u64;
        status(Origin, &[u8], u32) -> Metadata; status_of(Handle) -> Metadata;
        extended_status(Origin, &[u8], u32) -> ExtendedMetadata; describe(Handle) -> [u64; 3];
        find_socket(Origin, &[u8]) -> Metadata; volume(Origin, &[u8], u32) -> Volume; access(Origin, &[u8], u32, u32);
        read_link(Origin, &[u8], &mut [u8]) -> usize; make_node(Origin, &[u8], u32, u32);
        make_symlink(Origin, &[u8], &[u8]); link(Origin, &[u8], Handle, &[u8], u32);
        rename(Origin, &[u8], Handle, &[u8], u32); remove(Origin, &[u8], u32); set_mode(Origin, &[u8], u32, u32);
        set_owner(Origin, &[u8], u32, u32, u32); set_times(Origin, &[u8], u32, [Timestamp; 2]);
        set_size(Origin, &[u8], u32, u64) -> Cut;
        attribute(Origin, &[u8], u32, &[u8], LeaseMut<'_>) -> usize;
        attribute_names(Origin, &[u8], u32, LeaseMut<'_>) -> usize;
        set_attribute(Origin, &[u8], u32, &[u8], Lease<'_>, u32); remove_attribute(Origin, &[u8], u32, &[u8]);
        open_watcher(CredentialId) -> Opened; add_watch(Handle, Origin, &[u8], u32) -> u32; remove_watch(Handle, u32);
        allocate(Transfer, u32, u64, u64); seals(Handle) -> u32; add_seals(Handle, u32); seek(Handle, i64, u32) -> u64;
        list(Handle, LeaseMut<'_>) -> usize; sync(Handle); lock(Handle, RecordLock, bool);
        test_lock(Handle, RecordLock) -> RecordLock; unlock_all(Handle, u64); lock_whole(Handle, Pid, u32);
        set_lease(Transfer, u32); lease(Handle) -> u32; copy_context(ContextId) -> ContextId; drop_context(ContextId);
        change_directory(Origin, &[u8], u32, bool); set_umask(ContextId, u32) -> u32; mount(Origin, &[u8], &[u8], u64);
        unmount(Origin, &[u8], u32); mount_information(LeaseMut<'_>) -> usize; random(&mut [u8]) -> usize;
    }
}

impl Stream for Peers {
    fn close(&self, handle: Handle) -> Result<()> {
        self.closed.lock().push(handle);
        Ok(())
    }

    unused! {
        readiness() -> Shared<Token>; read(Transfer, u64, LeaseMut<'_>) -> usize;
        write(Transfer, u64, Lease<'_>) -> usize; control(Transfer, u32, u64, Lease<'_>, LeaseMut<'_>) -> u64;
    }
}

impl Terminals for Peers {
    fn session_ended(&self, terminal: u32) -> Result<()> {
        self.ended.lock().push(terminal);
        Ok(())
    }

    unused! {
        open(Transfer, u32, Handle); revoke(Pid);
    }
}
