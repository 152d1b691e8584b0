//! `tessera new-service`: a working service, made from the tutorial's first example.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::arch::Arch;
use crate::{build, workspace};

const SOURCE: &str = include_str!("../../docs/examples/greeter/src/lib.rs");
const MANIFEST: &str = include_str!("../../docs/examples/greeter/Cargo.toml");
/// The folders whose profiles must place every service of the tree.
const PROFILES: [&str; 3] = ["isolation/profiles", "tests/profiles", "bench"];
/// Names from which its trait would get one that the source, or Rust, uses already.
const RESERVED: [&str; 9] = ["label", "result", "needs", "self", "ok", "default", "sync", "send", "option"];

/// What to create.
#[derive(clap::Args)]
pub struct Options {
    /// Its name. A path, such as ../greeter, puts it outside the tree, with a profile of its own
    name: PathBuf,
}

/// A file with its new text.
type Edit = (PathBuf, String);

/// Creates the service. After a failure, nothing has changed.
pub fn run(options: &Options) -> Result<()> {
    let name = options.name.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    check_name(name)?;
    let is_inside = !options.name.to_string_lossy().contains('/');
    let folder = if is_inside { workspace::root().join("services").join(name) } else { options.name.clone() };
    let (edits, option) = match is_inside {
        true => (inside(name, &folder)?, String::new()),
        false => (outside(name, &folder)?, format!(" --profile {}", folder.join("profile.toml").display())),
    };

    let before: Vec<_> = edits.iter().filter_map(|(path, _)| Some((path, fs::read(path).ok()?))).collect();
    let source = renamed(SOURCE, name)
        .replace("xtask run --", if is_inside { "xtask run --" } else { "xtask run --profile FILE --" });
    claim(&folder)?;
    if let Err(error) = apply(&edits).and_then(|()| write(&folder.join("src/lib.rs"), &source)) {
        let changed = before.iter().filter(|(path, text)| fs::read(path).ok().as_ref() != Some(text));
        let undone = changed.map(|(path, text)| (*path, fs::write(path, text)));
        for (path, outcome) in undone.chain([(&folder, fs::remove_dir_all(&folder))]) {
            outcome.unwrap_or_else(|error| eprintln!("tessera: cannot restore {}: {error}", path.display()));
        }
        return Err(error.context(format!("cannot add the service `{name}`")));
    }
    println!("Created {}, which runs in IC2. Try it:\n", folder.join("src/lib.rs").display());
    println!("    cargo xtask run{option} -- svc call {name} ping");
    println!("    cargo test --manifest-path {}", folder.join("Cargo.toml").display());
    Ok(())
}

/// Makes a folder that was not there, so that removing it loses nothing.
fn claim(folder: &Path) -> Result<()> {
    match folder.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::create_dir(folder)) {
        Err(_) if folder.exists() => bail!("{} exists already; choose another name", folder.display()),
        made => made.with_context(|| format!("cannot make {}", folder.display())),
    }
}

fn check_name(name: &str) -> Result<()> {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
    if !name.starts_with(|first: char| first.is_ascii_lowercase()) || !name.split(['-', '_']).all(is_word) {
        bail!("`{name}` cannot be a service's name: use lower-case ASCII words with `-` between, as in `key-store`");
    }
    ensure!(name.len() <= 32, "the name `{name}` is too long; use at most 32 characters");
    let packages = fs::read_to_string(workspace::root().join("Cargo.lock"))?;
    let is_taken = packages.replace('_', "-").contains(&format!("\"tessera-{}\"", name.replace('_', "-")));
    ensure!(!is_taken && !RESERVED.contains(&name), "the name `{name}` is taken; choose another");
    Ok(())
}

/// The example's text, with the service's name in place of its own.
fn renamed(text: &str, name: &str) -> String {
    let capitalised: String = name.split(['-', '_']).map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    text.replace("example-greeter", "tessera-greeter").replace("greeter", name).replace("Greeter", &capitalised)
}

fn placed(profile: &Path, name: &str, entry: &str) -> Result<String> {
    let text = fs::read_to_string(profile)?;
    ensure!(
        !text.contains(&format!("[domains.{name}]")),
        "{} has a domain `{name}`; choose another name",
        profile.display()
    );
    Ok(format!("{}\n\n[domains.{name}]\nclass = \"ic2\"\nservices = [\"{entry}\"]\n", text.trim_end()))
}

/// Makes it a member of the workspace, and places it in each of the tree's profiles.
fn inside(name: &str, folder: &Path) -> Result<Vec<Edit>> {
    const MEMBERS: &str = "members = [";
    let root = workspace::root().join("Cargo.toml");
    let members = fs::read_to_string(&root)?.replacen(MEMBERS, &format!("{MEMBERS}\n    \"services/{name}\","), 1);
    let mut edits = vec![(folder.join("Cargo.toml"), renamed(MANIFEST, name)), (root, members)];
    for folder in PROFILES {
        for entry in fs::read_dir(workspace::root().join(folder))? {
            let profile = entry?.path();
            let is_toml = profile.extension().is_some_and(|extension| extension == "toml");
            if is_toml && fs::read_to_string(&profile)?.contains("[domains.") {
                edits.push((profile.clone(), placed(&profile, name, name)?));
            }
        }
    }
    Ok(edits)
}

/// Makes it a workspace of its own, with the default profile and itself in `profile.toml`.
fn outside(name: &str, folder: &Path) -> Result<Vec<Edit>> {
    let path = |part: &str| toml::Value::from(workspace::root().join(part).to_string_lossy().as_ref());
    let manifest = renamed(MANIFEST, name)
        .replace("version.workspace = true", "version = \"0.1.0\"")
        .replace("edition.workspace = true\nlicense.workspace = true", "edition = \"2024\"")
        .replace("api.workspace = true", &format!("api = {{ path = {} }}", path("services/api")))
        .replace("sdk.workspace = true", &format!("sdk = {{ path = {} }}", path("services/sdk")))
        .replace("zerocopy.workspace = true", "zerocopy = { version = \"0.8\", features = [\"derive\"] }")
        .replace("[lints]\nworkspace = true", "[workspace]");
    let profile = placed(&workspace::root().join(PROFILES[0]).join("balanced.toml"), name, "./")?;
    Ok(vec![(folder.join("Cargo.toml"), manifest), (folder.join("profile.toml"), profile)])
}

/// Writes the files, and checks those that are profiles.
fn apply(edits: &[Edit]) -> Result<()> {
    edits.iter().try_for_each(|(path, text)| write(path, text))?;
    let mut profiles = edits.iter().map(|(path, _)| path).filter(|path| !path.ends_with("Cargo.toml"));
    profiles.try_for_each(|profile| build::check(&build::Request { arch: Arch::host()?, profile }).map(drop))
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_must_make_a_package_and_a_trait_that_are_free() {
        let refused = ["", "Greeter", "9lives", "a--b", "a b", "é", "core", "fs", "test_api", "result"];
        assert_eq!(refused.map(|name| check_name(name).is_ok()), [false; 10]);
        assert!(check_name("key-store2").is_ok());
        assert_eq!(renamed("example-greeter GreeterService", "key-store2"), "tessera-key-store2 KeyStore2Service");
    }

    #[test]
    fn a_folder_that_exists_is_refused_by_any_path() {
        let parent = tempfile::tempdir().unwrap();
        claim(&parent.path().join("mine")).unwrap();
        assert!(claim(&parent.path().join("typo/../mine")).unwrap_err().to_string().contains("exists already"));
    }

    #[test]
    fn a_service_of_the_tree_is_placed_in_every_profile_and_the_workspace() {
        let edits = inside("some-sample", Path::new("folder")).unwrap();
        let text = |file: &str| &edits.iter().rfind(|(path, _)| path.ends_with(file)).unwrap().1;
        for profile in ["balanced.toml", "strict.toml", "fast.toml", "isolation.toml", "rpc.toml"] {
            assert!(text(profile).ends_with("[domains.some-sample]\nclass = \"ic2\"\nservices = [\"some-sample\"]\n"));
        }
        let root: toml::Table = text("Cargo.toml").parse().unwrap();
        assert_eq!(root["workspace"]["members"][0].as_str(), Some("services/some-sample"));
        assert!(inside("memory", Path::new("folder")).unwrap_err().to_string().contains("has a domain `memory`"));
    }
}
