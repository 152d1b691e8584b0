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

    fn inspect(&self, process: Pid) -> Result<TaskSnapshot> {
        Ok(TaskSnapshot { threads: 1, context: ContextId(process.0), ..TaskSnapshot::default() })
    }

    fn descriptor(&self, _: Pid, from: u32) -> Result<Descriptor> {
        let number = DESCRIPTORS.into_iter().find(|&number| number >= from).ok_or(ENOENT)?;
        Ok(Descriptor { number, handle: Handle(number), flags: O_WRONLY })
    }

    fn arguments(&self, _: Pid, environment: bool, into: LeaseMut<'_>) -> Result<usize> {
        copy_out(if environment { b"A=b\0" } else { b"sh\0" }, into)
    }

    unused! {
        start_first(&[u8]);
    }
}

impl Memory for Peers {
    fn usage(&self, _: SpaceId) -> Result<SpaceUsage> {
        Ok(SpaceUsage { virtual_pages: 10, resident_pages: 3, faults: 7 })
    }

    unused! {
        set_vdso(Shared<MemoryObject>, u64); load(Origin, u64) -> Program; fork(SpaceId) -> Space;
        destroy(SpaceId) -> u64; map(SpaceId, MapRequest, Handle) -> u64; unmap(SpaceId, u64, u64);
        protect(SpaceId, u64, u64, u32); remap(SpaceId, u64, u64, u64, u32, u64) -> u64;
        set_break(SpaceId, u64) -> u64; advise(SpaceId, u64, u64, u32); sync(SpaceId, u64, u64, u32);
        set_stack_limit(SpaceId, u64); describe(SpaceId, LeaseMut<'_>) -> usize;
    }
}

impl Files for Peers {
    fn path_of(&self, origin: Origin, into: &mut [u8]) -> Result<usize> {
        copy_out(format!("/file{}", origin.at.0).as_bytes(), into.into())
    }

    fn mount_table(&self, into: LeaseMut<'_>) -> Result<usize> {
        copy_out(&vec![b'm'; MOUNT_TABLE.min(into.len())], into)
    }

    unused! {
        open(Origin, &[u8], u32, u32) -> Opened; open_executable(Origin, &[u8], u32) -> Executable;
        pipe(CredentialId) -> [Opened; 2]; pipe_capacity(Handle, CredentialId, u64) -> u64;
        status(Origin, &[u8], u32) -> Metadata; status_of(Handle) -> Metadata; volume(Origin, &[u8], u32) -> Volume;
        access(Origin, &[u8], u32, u32); read_link(Origin, &[u8], &mut [u8]) -> usize;
        make_node(Origin, &[u8], u32, u32); make_symlink(Origin, &[u8], &[u8]);
        link(Origin, &[u8], Handle, &[u8], u32); rename(Origin, &[u8], Handle, &[u8], u32); remove(Origin, &[u8], u32);
        set_mode(Origin, &[u8], u32, u32); set_owner(Origin, &[u8], u32, u32, u32);
        set_times(Origin, &[u8], u32, [Timestamp; 2]); set_size(Origin, &[u8], u32, u64);
        seek(Handle, i64, u32) -> u64; list(Handle, LeaseMut<'_>) -> usize; sync(Handle);
        lock(Handle, RecordLock, bool); test_lock(Handle, RecordLock) -> RecordLock; unlock_all(Handle, u64);
        lock_whole(Handle, u32); copy_context(ContextId) -> ContextId; drop_context(ContextId);
        change_directory(Origin, &[u8], u32, bool); set_umask(ContextId, u32) -> u32; mount(Origin, &[u8], &[u8], u64);
        unmount(Origin, &[u8], u32); random(&mut [u8]) -> usize; add_pseudo_terminal(u32, CredentialId);
        remove_pseudo_terminal(u32);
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
        open(u32, u32, Pid, CredentialId) -> OpenTerminal;
    }
}
