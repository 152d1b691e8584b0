//! Fetching and unpacking Debian packages with a private apt state, which leaves the host's alone.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};

use crate::arch::Arch;
use crate::command::{self, Run};
use crate::{cache, progress};

const RELEASE: &str = "bookworm";
/// The suite that has QEMU 10 and Linux 6.12.
pub const BACKPORTS: &str = "bookworm-backports";

/// The Debian mirror: `$TESSERA_MIRROR`, else the one in the host's apt configuration.
pub fn mirror() -> Result<String> {
    if let Some(mirror) = std::env::var("TESSERA_MIRROR").ok().filter(|mirror| !mirror.is_empty()) {
        return Ok(mirror);
    }
    let sources =
        Command::new("apt-get").args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]).capture()?;
    let mirror = find_mirror(&sources).map(str::to_owned);
    mirror.context("the host's apt sources name no Debian mirror; set TESSERA_MIRROR to the address of one")
}

fn find_mirror(sources: &str) -> Option<&str> {
    sources.lines().find(|source| source.ends_with("/debian/") || source.ends_with("/debian.list/"))
}

/// The keys that sign the archive: `$TESSERA_KEYRING`, else those of the package `debian-archive-keyring`.
pub fn keyring() -> Result<PathBuf> {
    let default = || "/usr/share/keyrings/debian-archive-keyring.gpg".into();
    let keyring = std::path::absolute(std::env::var_os("TESSERA_KEYRING").unwrap_or_else(default))?;
    ensure!(
        keyring.is_file(),
        "{} is missing; install debian-archive-keyring, or set TESSERA_KEYRING to a copy of Debian's archive keys",
        keyring.display()
    );
    Ok(keyring)
}

/// Sole use of the private apt state. No cache entry may be asked for while it is held.
pub struct Apt {
    state: PathBuf,
    _lock: File,
}

impl Apt {
    /// Takes the state, with package lists that are up to date: a mirror drops the files that old ones name.
    pub fn open() -> Result<Self> {
        static UPDATED: AtomicBool = AtomicBool::new(false);
        let state = cache::root()?.join("apt");
        let apt = Self { _lock: cache::lock(&state.join("owner"), "Debian packages")?, state };
        cache::create_empty(&apt.downloads())?;
        if !UPDATED.load(Ordering::Relaxed) {
            apt.configure()?;
            apt.fetch(apt.command("apt-get").args(["update", "--error-on=any"]))?;
            UPDATED.store(true, Ordering::Relaxed);
        }
        Ok(apt)
    }

    fn configure(&self) -> Result<()> {
        let (mirror, keyring) = (mirror()?, keyring()?);
        let source = |kind, suites: &str, component| {
            let keyring = keyring.display();
            format!(
                "Types: {kind}\nURIs: {mirror}\nSuites: {suites}\nComponents: {component}\nSigned-By: {keyring}\n\n"
            )
        };
        let sources =
            source("deb", &format!("{RELEASE} {BACKPORTS}"), "main") + &source("deb-src", RELEASE, "main non-free");
        for folder in ["sources", "preferences", "lists/partial"] {
            fs::create_dir_all(self.state.join(folder))?;
        }
        fs::write(self.state.join("sources/debian.sources"), sources)?;
        fs::write(self.state.join("status"), "")?;
        // The host's settings for proxies and the like stay in force. Its hooks would act on the host.
        let architectures = Arch::ALL.map(|arch| format!("\"{}\";", arch.debian())).join(" ");
        let settings = format!(
            "#clear APT::Update;\n#clear DPkg;\n#clear APT::Default-Release;\n#clear APT::Architectures;\n\
             #clear Acquire::IndexTargets::deb::DEP-11;\n#clear Acquire::IndexTargets::deb::DEP-11-icons-small;\n\
             #clear Acquire::IndexTargets::deb::DEP-11-icons;\n#clear Acquire::IndexTargets::deb::Contents-deb;\n\
             APT::Architectures {{ {architectures} }};\nAPT::Install-Recommends false;\n\
             Acquire::Languages none;\nAcquire::Retries 3;\n\
             Dir::Cache::pkgcache pkgcache.bin;\nDir::Cache::srcpkgcache srcpkgcache.bin;\n"
        );
        Ok(fs::write(self.state.join("apt.conf"), settings)?)
    }

    fn downloads(&self) -> PathBuf {
        self.state.join("downloads")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.downloads()).env("LC_ALL", "C").arg("-c").arg(self.state.join("apt.conf"));
        for (option, path) in [
            ("Dir::Etc::SourceList", "none"),
            ("Dir::Etc::SourceParts", "sources"),
            ("Dir::Etc::Preferences", "none"),
            ("Dir::Etc::PreferencesParts", "preferences"),
            ("Dir::State", ""),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::status", "status"),
            ("Dir::Cache", ""),
            ("Dir::Cache::Archives", "downloads"),
        ] {
            command.arg("-o").arg(format!("{option}={}", self.state.join(path).display()));
        }
        command
    }

    /// A command that sees only the packages of `arch`, as it would on such a system.
    fn command_for(&self, program: &str, arch: Arch) -> Command {
        let (mut command, arch) = (self.command(program), arch.debian());
        for setting in [
            format!("APT::Architecture={arch}"),
            format!("APT::Architectures={arch}"),
            format!("Dir::Cache::pkgcache=pkgcache-{arch}.bin"),
            format!("Dir::Cache::srcpkgcache=srcpkgcache-{arch}.bin"),
        ] {
            command.arg("-o").arg(setting);
        }
        command
    }

    /// Runs a command that downloads, and shows how far it has got.
    fn fetch(&self, command: &mut Command) -> Result<()> {
        let mut complaints = tempfile::tempfile()?;
        command.args(["-qq", "-o", "APT::Status-Fd=1"]).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut apt =
            command.stderr(complaints.try_clone()?).spawn().with_context(|| command::cannot_start(command))?;
        let bar = progress::bar("Downloading", 100);
        let mut text = String::new();
        for line in BufReader::new(apt.stdout.take().context("apt has no output")?).lines() {
            let line = line?;
            if let ["dlstatus", _, percent, message] = line.splitn(4, ':').collect::<Vec<_>>()[..] {
                bar.set_position(percent.parse::<f64>().unwrap_or_default() as u64);
                bar.set_message(message.to_owned());
            } else {
                text += &(line + "\n");
            }
        }
        let succeeded = apt.wait()?.success();
        complaints.rewind()?;
        complaints.read_to_string(&mut text)?;
        let advice = "; check the network, or set TESSERA_MIRROR to another mirror";
        ensure!(
            succeeded,
            "apt failed{}:\n{}",
            if text.contains("Failed to fetch") { advice } else { "" },
            text.trim()
        );
        Ok(())
    }

    /// Downloads a package with all that it depends on, preferring the versions in `suite`.
    pub fn download_with_dependencies(self, package: &str, suite: Option<&str>) -> Result<Downloads> {
        let suite = suite.unwrap_or(RELEASE);
        self.fetch(self.command("apt-get").args(["install", "--download-only", "--target-release", suite, package]))?;
        Ok(Downloads(self))
    }

    /// Downloads what a system of `arch` lacks to have `packages`. `status` is dpkg's record of what it has.
    pub fn download_for_system(self, arch: Arch, status: &[u8], packages: &[impl AsRef<OsStr>]) -> Result<Downloads> {
        let record = self.state.join(format!("status-{arch}"));
        fs::write(&record, status)?;
        let mut apt = self.command_for("apt-get", arch);
        apt.arg("-o").arg(format!("Dir::State::status={}", record.display()));
        self.fetch(apt.args(["install", "--download-only", "--no-remove", "--no-upgrade"]).args(packages))?;
        Ok(Downloads(self))
    }

    /// Refuses a name that no package for `arch` has or provides. Apt itself would take `a.b` or `a-` for an order.
    pub fn check_names(&self, arch: Arch, names: &[&str]) -> Result<()> {
        let known = self.command_for("apt-cache", arch).args(["pkgnames", "--all-names"]).capture()?;
        let Some(name) = names.iter().find(|&&name| !known.lines().any(|known| known == name)) else { return Ok(()) };
        let close = known.lines().filter(|known| known.len().abs_diff(name.len()) < 3);
        let close = close.map(|known| (strsim::osa_distance(known, name), known)).filter(|&(distance, _)| distance < 3);
        let hint = close.min().map(|(_, known)| format!("; did you mean {known}?"));
        bail!("Debian 12 has no package {name} for {arch}{}", hint.unwrap_or_default())
    }

    /// Downloads one package.
    pub fn download(self, package: &str) -> Result<Downloads> {
        self.fetch(self.command("apt-get").args(["download", package]))?;
        Ok(Downloads(self))
    }

    /// The names of the packages that match a regular expression.
    pub fn search(&self, pattern: &str) -> Result<Vec<String>> {
        let found = self.command("apt-cache").args(["search", "--names-only", pattern]).capture()?;
        Ok(found.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect())
    }

    /// Downloads a source package's upstream archive, without Debian's patches, to `file`.
    pub fn download_upstream_source(&self, package: &str, file: &Path) -> Result<()> {
        self.download_source(package, ".orig.tar.", file)
    }

    /// Downloads the archive of Debian's changes to a source package to `file`.
    pub fn download_debian_source(&self, package: &str, file: &Path) -> Result<()> {
        self.download_source(package, ".debian.tar.", file)
    }

    fn download_source(&self, package: &str, part: &str, file: &Path) -> Result<()> {
        let listing = self.command("apt-get").args(["source", "--print-uris", "-qq", package]).capture()?;
        let fields = listing.lines().find(|line| line.contains(part)).map(|line| line.split(' ').collect());
        let Some([address, _name, _size, hash]) = fields.and_then(|fields: Vec<_>| <[_; 4]>::try_from(fields).ok())
        else {
            bail!("the mirror has no *{part}* archive of {package}");
        };
        let mut helper = self.command("/usr/lib/apt/apt-helper");
        self.fetch(helper.args(["download-file", address.trim_matches('\'')]).arg(file).arg(hash))
    }
}

/// Packages that have been downloaded. They are deleted when this is dropped.
pub struct Downloads(Apt);

impl Downloads {
    /// Unpacks the packages, but for those named in `except`, into `tree`. None of their scripts is run.
    pub fn unpack(self, tree: &Path, except: &[&str]) -> Result<()> {
        self.unpack_with(|package, archive| {
            if !except.contains(&package) {
                Command::new("dpkg-deb").arg("--extract").arg(archive).arg(tree).capture()?;
            }
            Ok(())
        })
    }

    /// Calls `unpack` with each package's name and file, in the order of the names.
    pub fn unpack_with(self, mut unpack: impl FnMut(&str, &Path) -> Result<()>) -> Result<()> {
        let mut archives = Vec::new();
        for file in fs::read_dir(self.0.downloads())? {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            if let Some((package, _)) = name.split_once('_') {
                archives.push((package.to_owned(), file.path()));
            }
        }
        archives.sort();
        let bar = progress::bar("Unpacking", archives.len() as u64);
        for (package, archive) in bar.wrap_iter(archives.into_iter()) {
            bar.set_message(package.clone());
            unpack(&package, &archive).with_context(|| format!("cannot unpack {package}"))?;
        }
        Ok(())
    }
}

impl Drop for Downloads {
    fn drop(&mut self) {
        // Whatever stays is removed by the next user of the state.
        let _ = fs::remove_dir_all(self.0.downloads());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_is_the_source_of_debian_itself() {
        let others = "http://vendor.example/apt/\nhttp://mirror.example/debian-security/\n";
        assert_eq!(find_mirror(others), None);
        let all = format!("{others}http://mirror.example/debian/\n");
        assert_eq!(find_mirror(&all), Some("http://mirror.example/debian/"));
    }
}
