//! What is in the guest's root: Debian's packages, BusyBox, accounts, the user's files, the agent and its request.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tessera_wire::{REQUEST_PATH, Request, Settings};

use super::debian;
use super::options::Options;
use super::tree::{Content, Tree};
use crate::arch::Arch;
use crate::setup::busybox::{self, BusyBox};
use crate::setup::lmbench;

/// The guest's `PATH`. Programs that are copied in go into its first folder.
pub const PATH: [&str; 6] = ["/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/usr/games"];
/// Folders that the agent mounts over.
pub const MOUNT_POINTS: [&str; 3] = ["/dev", "/proc", "/sys"];
const AGENT: &str = "/init";
const SVC: &str = "/usr/local/bin/svc";
const PASSWD: &str = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n";
const GROUP: &str = "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n";
const HOSTS: &str = "127.0.0.1 localhost\n";
/// The one name in `--with` that is not a Debian package's.
const LMBENCH: &str = "lmbench";

/// The root that `options` ask for, as yet without the agent.
pub fn populate(arch: Arch, svc: &Path, options: &Options) -> Result<Tree> {
    let (built, packages): (Vec<_>, Vec<_>) =
        options.with.iter().map(String::as_str).partition(|&name| name == LMBENCH);
    let mut tree = match &options.debian_root {
        Some(archive) => Tree::read(archive)?,
        None if packages.is_empty() => bare_system()?,
        None => Tree::read(&debian::archive(arch, &packages)?)?,
    };
    for folder in PATH.into_iter().chain(MOUNT_POINTS).chain(["/mnt"]) {
        tree.insert(folder, 0o755, Content::Folder)?;
    }
    tree.insert("/root", 0o700, Content::Folder)?;
    tree.insert("/tmp", 0o1777, Content::Folder)?;
    tree.insert("/etc/mtab", 0o777, Content::Link("../proc/self/mounts".into()))?;
    tree.insert(SVC, 0o755, Content::HostFile(svc.into()))?;
    add_busybox(&mut tree, &busybox::for_guest(arch)?)?;
    if !built.is_empty() {
        tree.copy(&lmbench::programs(arch)?, PATH[0].as_ref())?;
    }
    with_additions(tree, options)
}

/// Adds the user's files, which are all that a native program finds in its root.
pub fn with_additions(mut tree: Tree, options: &Options) -> Result<Tree> {
    for (host, guest) in options.additions() {
        add(&mut tree, &host, &guest).with_context(|| format!("cannot add {}", host.display()))?;
    }
    Ok(tree)
}

/// The little that BusyBox needs of what Debian's packages would bring.
fn bare_system() -> Result<Tree> {
    let mut tree = Tree::new();
    for (path, text) in [("/etc/passwd", PASSWD), ("/etc/group", GROUP), ("/etc/hosts", HOSTS)] {
        tree.insert(path, 0o644, Content::Bytes(text.into()))?;
    }
    Ok(tree)
}

/// Adds BusyBox, and those of its commands that no package has put anywhere on `PATH`.
fn add_busybox(tree: &mut Tree, busybox: &BusyBox) -> Result<()> {
    let is_taken =
        |tree: &Tree, name: &str| PATH.iter().any(|folder| tree.node(&Path::new(folder).join(name)).is_some());
    let program = if is_taken(tree, "busybox") { "/usr/local/libexec/busybox" } else { "/bin/busybox" };
    tree.copy(&busybox.program, program.as_ref())?;
    for applet in busybox.applets.lines() {
        if applet.rsplit_once('/').is_some_and(|(_, name)| !is_taken(tree, name)) {
            tree.insert(applet, 0o777, Content::Link(program.into()))?;
        }
    }
    Ok(())
}

/// Copies `host` to `guest`. As with `cp`, a file that is sent to a folder goes into it.
pub fn add(tree: &mut Tree, host: &Path, guest: &Path) -> Result<()> {
    ensure!(!guest.as_os_str().is_empty(), "the guest's path is empty; write HOST or HOST:GUEST");
    let to_folder = guest.as_os_str().as_bytes().ends_with(b"/") || matches!(tree.find(guest), Some(Content::Folder));
    match host.file_name().filter(|_| to_folder && !host.is_dir()) {
        Some(name) => tree.copy(host, &guest.join(name))?,
        None => tree.copy(host, guest)?,
    }
    for folder in MOUNT_POINTS {
        ensure!(
            !tree.has_files_in(folder),
            "the guest mounts over {folder}; choose another path with --add HOST:GUEST"
        );
    }
    ensure!(
        tree.find(AGENT.as_ref()).is_none(),
        "{AGENT} is taken in the guest; choose another path with --add HOST:GUEST"
    );
    Ok(())
}

/// Adds the agent, and its request to run the file at `path` with `arguments`.
pub fn add_agent(tree: &mut Tree, agent: &Path, settings: Settings, path: &Path, arguments: &[OsString]) -> Result<()> {
    let mut environment = vec![format!("PATH={}", PATH.join(":")), "HOME=/root".to_owned()];
    if tree.find("/usr/lib/locale/C.utf8".as_ref()).is_some() {
        environment.push("LANG=C.UTF-8".to_owned());
    }
    if settings.on_terminal.contains(&true) {
        environment.push(format!("TERM={}", std::env::var("TERM").as_deref().unwrap_or("xterm")));
    }
    let (arguments, environment) = (c_strings(arguments)?, c_strings(&environment)?);
    let [arguments, environment] = [&arguments, &environment].map(|list| list.iter().map(CString::as_c_str));
    let (arguments, environment): (Vec<&CStr>, Vec<&CStr>) = (arguments.collect(), environment.collect());
    let mut request = Vec::new();
    Request::write(&mut request, settings, &CString::new(path.as_os_str().as_bytes())?, &arguments, &environment);
    tree.insert(OsStr::from_bytes(REQUEST_PATH.to_bytes()), 0o400, Content::Bytes(request))?;
    tree.insert(AGENT, 0o755, Content::HostFile(agent.into()))
}

fn c_strings(strings: &[impl AsRef<OsStr>]) -> Result<Vec<CString>> {
    strings.iter().map(|string| Ok(CString::new(string.as_ref().as_bytes())?)).collect()
}
