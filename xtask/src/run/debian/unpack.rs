//! What `dpkg --unpack` does, to a tree of files: adding each package's files, and recording it in dpkg's database.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::run::archive::read_tar;
use crate::run::tree::{Content, Node, Tree};
use crate::setup::apt::Apt;

const STATUS: &str = "/var/lib/dpkg/status";
const INFO: &str = "/var/lib/dpkg/info";
/// Where a file waits, under its package's name, if its path is taken. The package's script may move the other aside.
const WAITING: &str = "/var/lib/dpkg/waiting";
/// Documentation, manual pages and translations. The folders directly in these stay, since scripts count on them.
const LEFT_OUT: [&str; 7] = [
    "/usr/share/doc",
    "/usr/share/doc-base",
    "/usr/share/gtk-doc",
    "/usr/share/info",
    "/usr/share/lintian",
    "/usr/share/locale",
    "/usr/share/man",
];

/// A system with a merged `/usr` and no packages.
pub fn empty_system(arch: Arch) -> Result<Tree> {
    let mut tree = Tree::new();
    for folder in ["bin", "sbin", "lib"].into_iter().chain((arch == Arch::X86_64).then_some("lib64")) {
        let target = Path::new("usr").join(folder);
        tree.insert(&target, 0o755, Content::Folder)?;
        tree.insert(folder, 0o777, Content::Link(target))?;
    }
    tree.insert(STATUS, 0o644, Content::Bytes(Vec::new()))?;
    // In this format, a package that can be there for several architectures has its own in its files' names.
    tree.insert(format!("{INFO}/format"), 0o644, Content::Bytes(b"1\n".into()))?;
    Ok(tree)
}

/// Adds `packages` and what they need, and returns dpkg's names for those that are new.
pub fn add_packages(tree: &mut Tree, arch: Arch, packages: &[&str], scratch: &Path) -> Result<Vec<String>> {
    let status = String::from_utf8(tree.find(STATUS.as_ref()).context("dpkg has no database")?.bytes()?)?;
    let mut records: Vec<_> = status.split_terminator("\n\n").map(str::to_owned).collect();
    // One file holds all that is extracted, since there may be more packages than a process can have open files.
    let store = Rc::new(tempfile::tempfile_in(scratch)?);
    let mut added = Vec::new();
    Apt::open()?.download_for_system(arch, status.as_bytes(), packages)?.unpack_with(|package, file| {
        let extract = |part| read_tar(&store, Command::new("dpkg-deb").arg(part).arg(file));
        let list = add_files(tree, package, extract("--fsys-tarfile")?)?;
        let (name, record) = add_control_files(tree, package, extract("--ctrl-tarfile")?)?;
        tree.insert(format!("{INFO}/{name}.list"), 0o644, Content::Bytes(list))?;
        records.retain(|record| field(record, "Package") != Some(package));
        records.push(record);
        added.push(name);
        Ok(())
    })?;
    tree.insert(STATUS, 0o644, Content::Bytes((records.join("\n\n") + "\n\n").into()))?;
    Ok(added)
}

/// Returns the list of the files that do not wait, a line for each.
fn add_files(tree: &mut Tree, package: &str, files: Vec<(PathBuf, Node)>) -> Result<Vec<u8>> {
    let mut list = b"/.\n".to_vec();
    for (path, node) in files {
        let is_folder = matches!(node.content, Content::Folder);
        let within = LEFT_OUT.iter().find_map(|folder| path.strip_prefix(folder).ok());
        if path.parent().is_none() || within.is_some_and(|within| !is_folder || within.iter().count() > 1) {
            continue;
        }
        match (&node.content, tree.find(&path)) {
            // As with dpkg, a link never takes the place of a folder.
            (Content::Link(_), Some(Content::Folder)) => {}
            _ if !is_folder && tree.node(&path).is_some() => {
                tree.insert_node(&Path::new(WAITING).join(package).join(path.strip_prefix("/")?), node)?;
                continue;
            }
            _ => tree.insert_node(&path, node)?,
        }
        list.extend(path.as_os_str().as_bytes().iter().chain(b"\n"));
    }
    Ok(list)
}

/// Returns dpkg's name for the package, and its record for the status file.
fn add_control_files(tree: &mut Tree, package: &str, files: Vec<(PathBuf, Node)>) -> Result<(String, String)> {
    let text = |node: &Node| Ok::<_, anyhow::Error>(String::from_utf8_lossy(&node.content.bytes()?).into_owned());
    let (_, control) = files.iter().find(|(path, _)| path.ends_with("control")).context("it has no control file")?;
    let control = text(control)?;
    let name = match (field(&control, "Multi-Arch"), field(&control, "Architecture")) {
        (Some("same"), Some(architecture)) => format!("{package}:{architecture}"),
        _ => package.to_owned(),
    };
    for (path, mut node) in files {
        match path.file_name().and_then(|kind| kind.to_str()) {
            None | Some("control" | "md5sums") => {}
            Some(kind) => {
                if kind == "templates" {
                    node.content = Content::Bytes(untranslated(&text(&node)?).into());
                }
                tree.insert_node(format!("{INFO}/{name}.{kind}").as_ref(), node)?;
            }
        }
    }
    Ok((name, format!("{}\nStatus: install ok unpacked", control.trim_end())))
}

fn field<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    record.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// Debconf's questions without fields such as `Description-de.UTF-8`, which it is slow to read.
fn untranslated(templates: &str) -> String {
    let mut is_kept = true;
    let lines = templates.split_inclusive('\n').filter(|line| {
        if !line.starts_with([' ', '\t']) {
            is_kept = line.split_once(':').is_none_or(|(name, _)| !name.contains('-') || name.ends_with("-C"));
        }
        is_kept
    });
    lines.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_go_to_the_merged_usr_without_documentation() {
        let mut tree = empty_system(Arch::X86_64).unwrap();
        let files = [
            ("/", Content::Folder),
            ("/bin", Content::Folder),
            ("/bin/tool", Content::Bytes(vec![])),
            ("/usr/lib", Content::Link("elsewhere".into())),
            ("/usr/share/man/man1", Content::Folder),
            ("/usr/share/man/man1/tool.1", Content::Bytes(vec![])),
        ];
        let list =
            add_files(&mut tree, "tool", files.map(|(path, content)| (path.into(), Node::new(0o755, content))).into());
        assert_eq!(list.unwrap(), b"/.\n/bin\n/bin/tool\n/usr/lib\n/usr/share/man/man1\n");
        assert!(tree.find("/usr/bin/tool".as_ref()).is_some() && !tree.has_files_in("/usr/share/man/man1"));
        assert!(matches!(tree.find("/usr/lib".as_ref()), Some(Content::Folder)));
    }

    #[test]
    fn questions_lose_only_their_translations() {
        let kept = ["Template: a/b\nChoices-C: x\nDescription: Why\n so-so: yes\n", "\nTemplate: a/c\n"];
        assert_eq!(untranslated(&kept.join("Description-de.UTF-8: Warum\n darum\n")), kept.concat());
    }
}
