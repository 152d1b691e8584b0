//! Profiles: where each service runs, checked against the services' manifests before anything is built.

mod document;
mod manifest;
mod placement;
#[cfg(test)]
pub mod tests;
mod wiring;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tessera_isolation::Mechanism;

pub use manifest::{Interface, Manifest, Package};

/// The service that is in the kernel image, unless a profile has a `program` in its place.
const SHIM: &str = "shim";
const PROFILES: &str = "isolation/profiles";

/// An isolation class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// In the kernel image.
    Ic0 = 0,
    /// In kernel space, behind a hardware mechanism.
    Ic1 = 1,
    /// In an address space of its own.
    Ic2 = 2,
}

impl Class {
    const ALL: [Self; 3] = [Self::Ic0, Self::Ic1, Self::Ic2];

    /// Its name in profiles.
    pub fn name(self) -> &'static str {
        ["ic0", "ic1", "ic2"][self as usize]
    }
}

/// Services that share an image, a heap and a fate.
#[derive(Debug, Hash)]
pub struct Domain {
    pub name: String,
    pub class: Class,
    /// The services' names, as the profile lists them.
    pub services: Vec<String>,
}

/// A service in its place.
#[derive(Debug)]
pub struct Service {
    pub name: String,
    pub manifest: Manifest,
    /// The index of its domain. The shim has none.
    pub domain: Option<usize>,
    /// Each field of its `Needs`, with what serves it.
    pub needs: Vec<(String, Binding)>,
}

/// The numbers of the endpoints behind a need.
#[derive(Debug, PartialEq)]
pub enum Binding {
    One(usize),
    /// Those of every service that provides an interface.
    All(Vec<usize>),
}

impl Binding {
    pub fn endpoints(&self) -> &[usize] {
        match self {
            Self::One(endpoint) => std::slice::from_ref(endpoint),
            Self::All(endpoints) => endpoints,
        }
    }
}

/// One interface of one service.
#[derive(Debug)]
pub struct Endpoint {
    /// The service's number.
    pub service: usize,
    pub interface: Interface,
    /// Whether it is one of an absent shim's that the program in its place lacks. It answers every call with `DEAD`.
    pub is_vacant: bool,
}

/// A profile that has passed every check. An item's index is its number in the boot image.
#[derive(Debug)]
pub struct Profile {
    pub domains: Vec<Domain>,
    /// In the order in which they start.
    pub services: Vec<Service>,
    pub endpoints: Vec<Endpoint>,
    /// The service that runs in place of the shim, and so of all Linux programs.
    pub program: Option<String>,
}

impl Profile {
    /// Reads the profile that `choice` names, by name or by path, for the source tree at `tree`.
    pub fn load(tree: &Path, choice: &Path, mechanism: Mechanism) -> Result<Self> {
        let file = locate(tree, choice)?;
        let mut built_in = Vec::new();
        for folder in ["services", "shim"] {
            Manifest::find(&tree.join(folder), &mut built_in)?;
        }
        for (index, Manifest { name, .. }) in built_in.iter().enumerate() {
            if let Some(first) = built_in[..index].iter().find(|other| other.name.text == name.text) {
                return Err(name.place.error(format!("{} is also called {name}", first.package.folder.display())));
            }
        }
        let folder = file.parent().unwrap_or(tree);
        let (domains, placed) = document::read(&file, |root| placement::parse(root, folder, &built_in, mechanism))?;
        let program = placed.iter().find(|service| service.stands_for.is_some()).map(|it| it.name.text.clone());
        let (services, endpoints) = wiring::connect(placed)?;
        Ok(Self { domains, services, endpoints, program })
    }

    /// The domain whose image holds the service with this number, or `None` for the kernel image.
    pub fn image_of(&self, service: usize) -> Option<usize> {
        self.services[service].domain.filter(|&domain| self.domains[domain].class != Class::Ic0)
    }

    /// The services in the domain with this index.
    pub fn members(&self, domain: usize) -> impl Iterator<Item = &Service> {
        self.services.iter().filter(move |service| service.domain == Some(domain))
    }
}

/// A bare word is one of the tree's profiles, and anything else is a path.
fn locate(tree: &Path, choice: &Path) -> Result<PathBuf> {
    let Some(name) = choice.to_str().filter(|text| !text.contains(['/', '.'])) else {
        return Ok(choice.to_owned());
    };
    let file = tree.join(PROFILES).join(name).with_extension("toml");
    if file.is_file() {
        return Ok(file);
    }
    let paths = fs::read_dir(tree.join(PROFILES))?.filter_map(|entry| Some(entry.ok()?.path()));
    let mut names: Vec<_> = paths.filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
    names.sort();
    bail!("{} (for a file of that name, write ./{name})", document::unknown(name, "profile", names))
}
