//! The file systems that exist from the start: the root, and the one instance each of the kinds that the system fills.

use crate::data::devices::NODES;
use crate::file_system::{FileSystem, Type};
use crate::inode::{Body, Inode, Template, now};
use crate::tree::context::Context;
use crate::tree::name::{Name, StoredName};
use crate::tree::{EntryId, Place, Tree};
use crate::{FileService, Machine, system_tree};
use linux_raw_sys::general::{MS_RELATIME, S_IFCHR, S_IFDIR, S_ISVTX};
use tessera_api::errno::{EEXIST, EIO, ENOENT};
use tessera_api::{CredentialId, DeviceNames, Files, Handle, PSEUDO_TERMINAL_MAJOR, device_number};
use tessera_sdk::{Result, fallible::Text};

const CONTROLLING_TERMINAL: u32 = device_number(5, 0);
const CONSOLE: u32 = device_number(5, 1);
const PSEUDO_TERMINAL_MAKER: u32 = device_number(5, 2);

/// The tops of the file systems that last for good, however often they are mounted.
pub struct Standard {
    pub devices: EntryId,
    pub pseudo_terminals: EntryId,
    pub system: EntryId,
    pub generated: EntryId,
    /// The mount through which every pipe is open.
    pub pipes: Place,
    pub sockets: Place,
    pub anonymous: Place,
    /// The home of the files of `memfd_create`.
    pub memory: Place,
    /// The root of the first namespace.
    pub root: Place,
}

pub fn directory(permissions: u32) -> Template {
    Template { mode: S_IFDIR | permissions, ..Template::default() }
}

fn device(permissions: u32, special: u32) -> Template {
    Template { mode: S_IFCHR | permissions, special, ..Template::default() }
}

/// Makes a file system, and returns its top with one reference for the caller.
pub fn make_file_system(tree: &mut Tree, kind: Type, top: Template, body: Body) -> Result<EntryId> {
    let file_system = FileSystem::new(kind, tree.anonymous_device())?;
    tree.make_entry(None, StoredName::default(), Inode::new(&file_system, top, body, now())?)
}

/// Adds an empty file on the system's authority.
pub fn add(tree: &mut Tree, parent: EntryId, name: &[u8], template: Template) -> Result<EntryId> {
    let inode = Inode::new(&tree[parent].inode.file_system, template, Body::empty(template.mode)?, now())?;
    tree.add(parent, Name::new(name), inode, now())
}

fn build_root(tree: &mut Tree, machine: &Machine) -> Result<Place> {
    let top = make_file_system(tree, Type::Temporary, directory(0o755), Body::Nothing)?;
    tree[top].inode.file_system.limit_by_default(machine.pages);
    let devices = add(tree, top, b"dev", directory(0o755))?;
    add(tree, devices, b"console", device(0o600, CONSOLE))?;
    let root = tree.make_mount(top, b"rootfs", MS_RELATIME)?;
    let namespace = tree.make_namespace(root.mount)?;
    tree.add_context(Context { root, working_directory: root, umask: 0o022, namespace })?;
    Ok(root)
}

fn build_devices(tree: &mut Tree, machine: &Machine) -> Result<EntryId> {
    let top = make_file_system(tree, Type::Devices, directory(0o755), Body::Nothing)?;
    tree[top].inode.file_system.limit_by_default(machine.pages);
    for (name, number, _) in NODES {
        add(tree, top, name.as_bytes(), device(0o666, number))?;
    }
    add(tree, top, b"tty", device(0o666, CONTROLLING_TERMINAL))?;
    add(tree, top, b"console", device(0o600, CONSOLE))?;
    add(tree, top, b"ptmx", device(0o666, PSEUDO_TERMINAL_MAKER))?;
    add(tree, top, b"pts", directory(0o755))?;
    add(tree, top, b"shm", directory(S_ISVTX | 0o777))?;
    Ok(top)
}

/// Makes a file system with a mount that is in no namespace.
fn build_hidden(tree: &mut Tree, kind: Type) -> Result<Place> {
    let top = make_file_system(tree, kind, directory(0o700), Body::Nothing)?;
    tree.make_mount(top, kind.name().as_bytes(), 0)
}

impl Standard {
    /// Fills an empty tree, and makes its first namespace and context.
    pub fn build(tree: &mut Tree, machine: &Machine) -> Result<Self> {
        let root = build_root(tree, machine)?;
        let pseudo_terminals = make_file_system(tree, Type::PseudoTerminals, directory(0o755), Body::Nothing)?;
        add(tree, pseudo_terminals, b"ptmx", device(0, PSEUDO_TERMINAL_MAKER))?;
        let memory = build_hidden(tree, Type::Temporary)?;
        tree[memory.entry].inode.file_system.pages.set_limit(machine.pages);
        Ok(Self {
            devices: build_devices(tree, machine)?,
            pseudo_terminals,
            system: system_tree::build(tree, machine.cpus)?,
            generated: make_file_system(tree, Type::Generated, directory(0o555), Body::GENERATED_ROOT)?,
            pipes: build_hidden(tree, Type::Pipes)?,
            sockets: build_hidden(tree, Type::Sockets)?,
            anonymous: build_hidden(tree, Type::Anonymous)?,
            memory,
            root,
        })
    }
}

pub fn decimal(number: u32) -> Result<Text> {
    let mut name = Text::default();
    write!(name, "{number}").map(|()| name)
}

impl DeviceNames for FileService {
    fn add_device(&self, name: &[u8], permissions: u32, number: u32) -> Result<()> {
        let mut tree = self.tree.lock();
        if tree.child(self.standard.devices, Name::new(name)).is_some() {
            return Err(EEXIST);
        }
        add(&mut tree, self.standard.devices, name, device(permissions, number)).map(drop)
    }

    fn add_pseudo_terminal(&self, number: u32, credential: CredentialId) -> Result<()> {
        let (owner, name, top) =
            (self.credentials.caller(credential)?, decimal(number)?, self.standard.pseudo_terminals);
        let node = device(0o600, device_number(PSEUDO_TERMINAL_MAJOR, number));
        let mut tree = self.tree.lock();
        if tree.child(top, Name::new(&name.0)).is_some() {
            return Err(EEXIST);
        }
        add(&mut tree, top, &name.0, Template { user: owner.user, group: owner.group, ..node }).map(drop)
    }

    fn remove_pseudo_terminal(&self, number: u32) -> Result<()> {
        let (name, mut tree) = (decimal(number)?, self.tree.lock());
        let entry = tree.child(self.standard.pseudo_terminals, Name::new(&name.0)).ok_or(ENOENT)?;
        tree.delete(entry, Name::new(&name.0));
        Ok(())
    }

    fn check_named(&self, node: Handle) -> Result<()> {
        if self.status_of(node)?.links == 0 { Err(EIO) } else { Ok(()) }
    }

    fn clear_pseudo_terminals(&self, count: u32) -> Result<()> {
        (0..count).map(|number| self.remove_pseudo_terminal(number)).filter(|&it| it != Err(ENOENT)).collect()
    }
}
