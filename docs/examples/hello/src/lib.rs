//! The program of the `native` profile. It becomes the first process, and calls `fs` and `proc` itself.
#![no_std]
#![forbid(unsafe_code)]

use core::ffi::CStr;
use linux_raw_sys::general::{O_CREAT, O_RDONLY, O_WRONLY, S_IFDIR, linux_dirent64};
use tessera_api::errno::{self, EIO, ENOSYS};
use tessera_api::{
    CURRENT_POSITION, ContextId, CredentialId, Files, Handle, Origin, Pid, ProcessControl, Serial, SignalInfo, SpaceId,
    Stream, TaskSnapshot, Tasks, Transfer,
};
use tessera_sdk::fallible::{Text, TryGrow};
use tessera_sdk::{Result, Service};
use tessera_wire::{MAX_FRAME, Message, Stream as Output};

/// The services that it calls.
pub struct Needs {
    /// Names in `fs`.
    pub files: &'static dyn Files,
    /// Transfers through `fs`.
    pub stream: &'static dyn Stream,
    /// `proc`, which numbers processes.
    pub control: &'static dyn ProcessControl,
    /// The line to the `tessera` command. Nothing writes to the console, so `tty` leaves it free.
    pub serial: &'static dyn Serial,
}

/// The program.
pub struct Hello(Needs);

impl Service for Hello {
    type Needs = Needs;

    fn new(needs: Needs) -> Result<Self> {
        Ok(Self(needs))
    }
}

impl Tasks for Hello {
    /// `init` calls this once the root is unpacked. The command cuts the power when it has the exit status.
    fn start_first(&self, _: &[u8]) -> Result<()> {
        let (mut output, mut complaint) = (Text::default(), Text::default());
        let outcome = self.main(&mut output);
        if let Err(error) = outcome {
            match errno::name(error) {
                Some(name) => writeln!(complaint, "hello: {name}"),
                None => writeln!(complaint, "hello: {error:?}"),
            }?;
        }
        for (stream, Text(bytes)) in [(Output::Output, output), (Output::Error, complaint)] {
            bytes.chunks(Message::MAX_DATA).try_for_each(|chunk| self.send(Message::Output(stream, chunk)))?;
        }
        self.send(Message::Exit(outcome.is_err().into()))
    }

    fn signal(&self, _: Pid, _: SignalInfo) -> Result<()> {
        Err(ENOSYS)
    }

    fn signal_about_child(&self, _: Pid, _: SignalInfo, _: [u64; 2]) -> Result<()> {
        Err(ENOSYS)
    }

    fn inspect(&self, _: Pid) -> Result<TaskSnapshot> {
        Err(ENOSYS)
    }
}

impl Hello {
    fn main(&self, output: &mut Text) -> Result<()> {
        let Needs { files, stream, control, .. } = self.0;
        // It runs in its domain, so it has no address space of `mm`'s.
        let process = control.create(Pid(0), 0, Pid(0), SpaceId::default())?;
        let (context, credential) = (ContextId::INITIAL, CredentialId::ROOT);
        let me = Origin { context, at: Handle::WORKING_DIRECTORY, process, credential };
        writeln!(output, "pid {}", process.0)?;

        files.make_node(me, b"/home", S_IFDIR | 0o755, 0)?;
        self.with_file(me, "/home/greeting", O_CREAT | O_WRONLY, |file| {
            let greeting = b"Hello from a native program\n";
            if stream.write_small(file, CURRENT_POSITION, greeting)? == greeting.len() { Ok(()) } else { Err(EIO) }
        })?;
        write!(output, "/home/greeting: ")?;
        self.show(me, "/home/greeting", output)?;

        files.make_node(me, b"/proc", S_IFDIR | 0o555, 0)?;
        files.mount(me, b"/proc", b"proc\0proc", 0)?;
        self.list(me, "/", output)?;
        self.show(me, "/proc/tessera/domains", output)
    }

    fn send(&self, message: Message<'_>) -> Result<()> {
        self.0.serial.send(message.encode(&mut [0; MAX_FRAME]))
    }

    fn with_file(&self, me: Origin, path: &str, flags: u32, action: impl FnOnce(Transfer) -> Result<()>) -> Result<()> {
        let handle = self.0.files.open(me, path.as_bytes(), flags, 0o644)?.handle;
        action(Transfer { handle, flags, process: me.process, credential: me.credential })
            .and(self.0.stream.close(handle))
    }

    fn show(&self, me: Origin, path: &str, output: &mut Text) -> Result<()> {
        self.with_file(me, path, O_RDONLY, |file| {
            let mut buffer = [0; 256];
            while let count @ 1.. = self.0.stream.read_small(file, CURRENT_POSITION, &mut buffer)? {
                output.0.try_extend(&buffer[..count])?;
            }
            Ok(())
        })
    }

    fn list(&self, me: Origin, path: &str, output: &mut Text) -> Result<()> {
        const LENGTH: usize = core::mem::offset_of!(linux_dirent64, d_reclen);
        const NAME: usize = core::mem::offset_of!(linux_dirent64, d_name);
        write!(output, "{path}:")?;
        self.with_file(me, path, O_RDONLY, |directory| {
            let mut buffer = [0; 512];
            while let count @ 1.. = self.0.files.list(directory.handle, buffer.as_mut_slice().into())? {
                let mut records = &buffer[..count];
                while !records.is_empty() {
                    let name = CStr::from_bytes_until_nul(&records[NAME..]).map_err(|_| EIO)?.to_bytes();
                    if !name.starts_with(b".") {
                        write!(output, " {}", name.escape_ascii())?;
                    }
                    records = &records[u16::from_ne_bytes([records[LENGTH], records[LENGTH + 1]]).into()..];
                }
            }
            writeln!(output)
        })
    }
}
