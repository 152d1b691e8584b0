//! A profile's file: which services run in which domain, and in which class.

use std::path::Path;

use anyhow::Result;
use tessera_abi::boot::{DomainRecord, MAX_DOMAINS};
use tessera_isolation::Mechanism;
use zerocopy::FromZeros;

use super::document::{Value, Word};
use super::manifest::{Interface, Manifest};
use super::{Class, Domain, SHIM};

/// The interface through which `init` starts the first process.
const TASKS: &str = "tessera_api::Tasks";

/// A service with its name in this profile, and the index of its domain. The shim has none.
pub struct Placed {
    pub name: Word,
    pub manifest: Manifest,
    pub domain: Option<usize>,
    /// Whether it belongs to the source tree, rather than being named by a path.
    pub built_in: bool,
    /// The shim's interfaces, if this is the program that takes its place.
    pub stands_for: Option<Vec<Interface>>,
}

impl Placed {
    /// Whether it is the shim, or takes its place.
    pub fn is_shim(&self) -> bool {
        self.name.text == SHIM || self.stands_for.is_some()
    }
}

/// Reads the profile at `root`. Paths in it start from `folder`, and it must place all of `built_in` but the shim.
pub fn parse(
    root: Value<'_>,
    folder: &Path,
    built_in: &[Manifest],
    mechanism: Mechanism,
) -> Result<(Vec<Domain>, Vec<Placed>)> {
    root.allow(&["domains", "program"])?;
    let tables = root.require("domains", "[domains.NAME]")?.entries()?;
    let (mut domains, mut placed) = (Vec::new(), Vec::<Placed>::new());
    for &table in &tables {
        table.allow(&["class", "services"])?;
        let class = class(&table.require("class", r#"class = "ic2""#)?.word()?)?;
        let list = table.require("services", r#"services = ["fs"]"#)?;
        let mut services = Vec::new();
        for entry in list.words()? {
            let service = place(entry, domains.len(), folder, built_in)?;
            if let Some(first) = placed.iter().find(|other| other.name.text == service.name.text) {
                let (name, line) = (&service.name, first.name.place.line);
                return Err(name.place.error(format!("the service {name} is placed twice; it is also on line {line}")));
            }
            services.push(service.name.text.clone());
            placed.push(service);
        }
        domains.push(Domain { name: checked_name(table.key())?.text, class, services });
        check_limits(&domains, table, list, mechanism)?;
    }
    for manifest in built_in {
        let name = manifest.name.clone();
        if name.text == SHIM {
            match root.get("program") {
                Some(program) => replace_shim(manifest, &program.word()?, &mut placed)?,
                None => placed.push(Placed {
                    name,
                    manifest: manifest.clone(),
                    domain: None,
                    built_in: true,
                    stands_for: None,
                }),
            }
        } else if !placed.iter().any(|service| service.name.text == name.text) {
            let cause = format!("the service {name} is not placed; add it to the `services` of a domain");
            return Err(tables.last().unwrap_or(&root).place().error(cause));
        }
    }
    Ok((domains, placed))
}

fn replace_shim(shim: &Manifest, program: &Word, placed: &mut [Placed]) -> Result<()> {
    let names = placed.iter().map(|service| &service.name.text);
    let index =
        names.clone().position(|name| *name == program.text).ok_or_else(|| program.unknown("service", names))?;
    if !placed[index].manifest.provides.iter().any(|interface| interface.path == TASKS) {
        let cause = format!("`init` cannot start {program} as the program; add \"Tasks\" to its `provides`");
        return Err(program.place.error(cause));
    }
    placed[index].stands_for = Some(shim.provides.clone());
    Ok(())
}

fn class(word: &Word) -> Result<Class> {
    let found = Class::ALL.into_iter().find(|class| class.name() == word.text);
    found.ok_or_else(|| word.unknown("class", Class::ALL.map(Class::name)))
}

/// Resolves an entry of `services`: `NAME`, `PATH` or `NAME=PATH`.
fn place(entry: Word, domain: usize, folder: &Path, built_in: &[Manifest]) -> Result<Placed> {
    let (rename, path) = entry.text.split_once('=').map_or((None, &*entry.text), |(name, path)| (Some(name), path));
    let is_built_in = rename.is_none() && !path.contains('/');
    let mut manifest = if is_built_in {
        let listed = built_in.iter().map(|manifest| &manifest.name.text).filter(|name| *name != SHIM);
        let found = built_in.iter().find(|manifest| manifest.name.text == entry.text);
        found.cloned().ok_or_else(|| entry.unknown("service", listed))?
    } else {
        let package = folder.join(path);
        if !package.join("Cargo.toml").is_file() {
            let cause =
                format!("there is no Cargo.toml in {}; paths start from the profile's folder", package.display());
            return Err(entry.place.error(cause));
        }
        let cause = || format!("{} is not a service: it has no [package.metadata.tessera]", package.display());
        Manifest::read(&package)?.ok_or_else(|| entry.place.error(cause()))?
    };
    let name = checked_name(Word { text: rename.unwrap_or(&manifest.name.text).to_owned(), place: entry.place })?;
    if name.text == SHIM {
        return Err(name.place.error("the shim is always in the kernel image; leave it out of the profile"));
    }
    // A device file that is named after its service follows the service's name.
    let own_nodes = manifest.nodes.iter_mut().filter(|(node, _)| node.text == manifest.name.text);
    own_nodes.for_each(|(node, _)| node.text.clone_from(&name.text));
    Ok(Placed { name, manifest, domain: Some(domain), built_in: is_built_in, stands_for: None })
}

/// Names appear between spaces and commas in `/proc/tessera/domains`.
pub fn checked_name(name: Word) -> Result<Word> {
    let longest = DomainRecord::new_zeroed().name.len();
    if name.text.is_empty() || !name.text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        Err(name.place.error(format!("the name {name} must be made of ASCII letters, digits, `-` and `_`")))
    } else if name.text.len() > longest {
        Err(name.place.error(format!("the name {name} is too long; use at most {longest} characters")))
    } else {
        Ok(name)
    }
}

/// Checks the last of `domains`, which is written as `table` with `list` for its services.
fn check_limits(domains: &[Domain], table: Value<'_>, list: Value<'_>, mechanism: Mechanism) -> Result<()> {
    let (name, room) = (table.key(), DomainRecord::new_zeroed().services.len());
    let length = domains.last().map_or(0, |domain| domain.services.join(",").len());
    let (mechanism, max_domains) = (mechanism.name(), mechanism.max_domains());
    if length == 0 {
        Err(list.place().error(format!("the domain {name} has no services; add one, or remove the domain")))
    } else if length > room {
        let cause = format!("the services' names are too long: {length} characters with commas, and {room} fit");
        Err(list.place().error(format!("{cause}; split the domain {name}")))
    } else if domains.len() > MAX_DOMAINS {
        Err(name
            .place
            .error(format!("too many domains: a system has at most {MAX_DOMAINS}; merge {name} with another")))
    } else if domains.iter().filter(|domain| domain.class == Class::Ic1).count() > max_domains {
        let cause = format!("too many IC1 domains: {mechanism} has {max_domains}");
        Err(name.place.error(format!("{cause}; merge {name} with another, or move it to ic2")))
    } else {
        Ok(())
    }
}
