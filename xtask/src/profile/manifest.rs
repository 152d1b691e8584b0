//! What a service declares about itself, under `[package.metadata.tessera]` in its `Cargo.toml`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tessera_abi::boot::Grants;

use super::document::{self, Value, Word};

const KEYS: &[&str] =
    &["service", "type", "provides", "needs", "after", "grants", "memory", "cpu-budget", "restart", "dev", "embeds"];
const DEFAULT_MEMORY: u64 = 16 << 20;
const DEFAULT_BUDGET: u32 = 5000;
/// A device's number has eight bits for its place in the manifest.
const MOST_NODES: usize = 256;

/// A Cargo package on disk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Package {
    pub name: String,
    /// The canonical path of its folder.
    pub folder: PathBuf,
}

impl Package {
    /// Reads the package in `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        document::read(&folder.join("Cargo.toml"), |root| Self::parse(folder, root))
    }

    fn parse(folder: &Path, root: Value<'_>) -> Result<Self> {
        let name = root.require("package", "[package]")?.require("name", r#"name = "my-service""#)?.word()?;
        Ok(Self { name: name.text, folder: folder.canonicalize()? })
    }

    /// Reads the package that `path` names from `base`.
    fn read_relative(base: &Path, path: &Word) -> Result<Self> {
        Self::read(&base.join(&path.text)).map_err(|error| path.place.error(format!("{error:#}")))
    }

    /// Its name in Rust paths.
    pub fn crate_name(&self) -> String {
        self.name.replace('-', "_")
    }
}

/// An interface that a service provides.
#[derive(Clone, Debug)]
pub struct Interface {
    /// The trait's own name, by which needs refer to it.
    pub name: String,
    /// The trait's path from another crate.
    pub path: String,
    /// The package that the path starts in, unless that is `tessera-api`.
    pub package: Option<Package>,
}

/// An entry of `needs`.
#[derive(Clone, Debug)]
pub struct Need {
    pub field: String,
    pub service: Word,
    pub interface: Word,
}

/// A service's declaration.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub package: Package,
    pub name: Word,
    /// The type that implements `Service`, as a path within the crate.
    pub type_name: String,
    pub provides: Vec<Interface>,
    pub needs: Vec<Need>,
    pub after: Vec<Word>,
    pub grants: Grants,
    /// The most heap that it may use, in bytes.
    pub memory: u64,
    /// The milliseconds that a thread may run in it without a pause.
    pub cpu_budget: u32,
    pub can_restart: bool,
    /// The names and permissions of its device files.
    pub nodes: Vec<(Word, u32)>,
    /// Fields of its `Needs` that hold a package linked as a shared object.
    pub embeds: Vec<(String, Package)>,
}

impl Manifest {
    /// The declaration of the package in `folder`, if it is a service.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        document::read(&folder.join("Cargo.toml"), |root| {
            let table = root.get("package").and_then(|package| package.get("metadata")?.get("tessera"));
            table.map(|table| Self::parse(Package::parse(folder, root)?, root, table)).transpose()
        })
    }

    /// Adds every service in or below `folder` to `found`, in the order of their paths.
    pub fn find(folder: &Path, found: &mut Vec<Self>) -> Result<()> {
        if folder.join("Cargo.toml").exists() {
            found.extend(Self::read(folder)?);
            return Ok(());
        }
        let entries = fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.sort();
        paths.iter().filter(|path| path.is_dir()).try_for_each(|path| Self::find(path, found))
    }

    fn parse(package: Package, root: Value<'_>, table: Value<'_>) -> Result<Self> {
        table.allow(KEYS)?;
        let list = |key| table.get(key).map_or(Ok(Vec::new()), Value::words);
        let fields = |key| table.get(key).map_or(Ok(Vec::new()), Value::entries);
        let embed =
            |entry: Value<'_>| Ok((rust_path(&entry.key())?, Package::read_relative(&package.folder, &entry.word()?)?));
        let manifest = Self {
            name: table.require("service", r#"service = "counter""#)?.word()?,
            type_name: rust_path(&table.require("type", r#"type = "Tally""#)?.word()?)?,
            provides: list("provides")?.iter().map(|word| interface(word, &package, root)).collect::<Result<_>>()?,
            needs: fields("needs")?.into_iter().map(need).collect::<Result<_>>()?,
            after: list("after")?,
            grants: list("grants")?.iter().map(grant).collect::<Result<_>>()?,
            memory: table.get("memory").map_or(Ok(DEFAULT_MEMORY), |value| size(&value.word()?))?,
            cpu_budget: table.get("cpu-budget").map_or(Ok(DEFAULT_BUDGET), |value| milliseconds(&value.word()?))?,
            can_restart: table.get("restart").map_or(Ok(true), Value::flag)?,
            nodes: fields("dev")?.into_iter().map(node).collect::<Result<_>>()?,
            embeds: fields("embeds")?.into_iter().map(embed).collect::<Result<_>>()?,
            package,
        };
        let is_device = manifest.provides.iter().any(|interface| interface.path == "tessera_api::Device");
        match (manifest.nodes.first(), manifest.nodes.get(MOST_NODES)) {
            (Some((name, _)), _) if !is_device => {
                Err(name.place.error(format!("nothing serves {name}; add \"Device\" to `provides`")))
            }
            (_, Some((name, _))) => Err(name.place.error(format!("a service has at most {MOST_NODES} device files"))),
            _ => Ok(manifest),
        }
    }
}

/// Checks a word that goes into generated code.
fn rust_path(word: &Word) -> Result<String> {
    let is_identifier = |part: &str| {
        part.starts_with(|first: char| !first.is_numeric()) && part.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    if word.text.split("::").all(is_identifier) {
        Ok(word.text.clone())
    } else {
        Err(word.place.error(format!("{word} is not a Rust name")))
    }
}

fn interface(word: &Word, own: &Package, root: Value<'_>) -> Result<Interface> {
    let path = rust_path(word)?;
    let (first, rest) = path.split_once("::").unwrap_or(("tessera_api", &path));
    let package = match first {
        "tessera_api" => None,
        _ if first == "crate" || first == own.crate_name() => Some(own.clone()),
        _ => {
            let dependencies = root.get("dependencies").map_or(Ok(Vec::new()), Value::entries)?;
            let dependency = dependencies.into_iter().find(|entry| entry.key().text.replace('-', "_") == first);
            let folder = dependency.and_then(|entry| entry.get("path")).ok_or_else(|| {
                word.place.error(format!(
                    "`{first}` is not a dependency with a `path`; re-export the trait, and write `crate::{rest}`"
                ))
            })?;
            Some(Package::read_relative(&own.folder, &folder.word()?)?)
        }
    };
    let first = package.as_ref().map_or(first.to_owned(), Package::crate_name);
    Ok(Interface { name: last_segment(rest).to_owned(), path: format!("{first}::{rest}"), package })
}

fn last_segment(path: &str) -> &str {
    path.rsplit("::").next().unwrap_or(path)
}

fn need(entry: Value<'_>) -> Result<Need> {
    let target = entry.word()?;
    let Some((service, interface)) = target.text.split_once('.') else {
        return Err(target.place.error(format!("{target} must name a service and its interface, as in `fs.Files`")));
    };
    let part = |text: &str| Word { text: text.to_owned(), place: target.place.clone() };
    Ok(Need { field: rust_path(&entry.key())?, service: part(service), interface: part(last_segment(interface)) })
}

fn grant(word: &Word) -> Result<Grants> {
    let known = || Grants::all().iter_names().map(|(name, grant)| (name.to_lowercase(), grant));
    let found = known().find(|(name, _)| *name == word.text);
    found.map(|(_, grant)| grant).ok_or_else(|| word.unknown("grant", known().map(|(name, _)| name)))
}

fn node(entry: Value<'_>) -> Result<(Word, u32)> {
    let (name, mode) = (super::placement::checked_name(entry.key())?, entry.word()?);
    let permissions = u32::from_str_radix(&mode.text, 8).ok().filter(|&bits| bits <= 0o777);
    Ok((name, permissions.ok_or_else(|| mode.place.error(format!("{mode} is not a file's mode, such as `666`")))?))
}

fn milliseconds(word: &Word) -> Result<u32> {
    let with_unit = |(unit, scale): (&str, u32)| word.text.strip_suffix(unit)?.parse::<u32>().ok()?.checked_mul(scale);
    let time = [("ms", 1), ("s", 1000)].into_iter().find_map(with_unit).filter(|time| (1..=3_600_000).contains(time));
    time.ok_or_else(|| word.place.error(format!("{word} is not a time from `1ms` to `3600s`")))
}

fn size(word: &Word) -> Result<u64> {
    let with_unit = |(unit, shift): (char, u32)| word.text.strip_suffix(unit)?.parse::<u32>().ok().zip(Some(shift));
    let (count, shift) = [('K', 10), ('M', 20), ('G', 30)]
        .into_iter()
        .find_map(with_unit)
        .ok_or_else(|| word.place.error(format!("{word} is not a size such as `512K` or `16M`")))?;
    Ok(u64::from(count) << shift)
}
