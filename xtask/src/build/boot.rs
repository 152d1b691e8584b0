//! Writing the boot image that `tessera_abi::boot` defines.

use tessera_abi::PAGE_SIZE;
use tessera_abi::boot::{DomainRecord, Grants, KERNEL_IMAGE, MAGIC, Manifest, NO_ENDPOINT};
use zerocopy::{FromZeros, IntoBytes};

use crate::profile::Profile;

/// The interface whose provider takes page faults.
const PAGER: &str = "tessera_api::Pager";

/// The boot image of `profile`, given each domain's file in its order. An IC0 domain's is empty.
pub fn image(profile: &Profile, files: &[Vec<u8>]) -> Vec<u8> {
    let domain_of = |service: usize| profile.services[service].domain.map_or(KERNEL_IMAGE, |domain| domain as u8);
    let pager = profile.endpoints.iter().position(|endpoint| endpoint.interface.path == PAGER);
    let mut manifest = Manifest {
        magic: MAGIC,
        domain_count: profile.domains.len() as u8,
        endpoint_count: profile.endpoints.len() as u8,
        service_count: profile.services.len() as u8,
        pager: pager.map_or(NO_ENDPOINT, |endpoint| endpoint as u8),
        ..Manifest::new_zeroed()
    };
    for (number, endpoint) in profile.endpoints.iter().enumerate() {
        manifest.endpoints[number] = endpoint.service as u8;
    }
    for (number, service) in profile.services.iter().enumerate() {
        (manifest.services[number], manifest.names[number]) = (domain_of(number), padded(&service.name));
    }
    let mut image = vec![0; size_of::<Manifest>().next_multiple_of(PAGE_SIZE)];
    for (index, file) in files.iter().enumerate() {
        let image_offset = if file.is_empty() { 0 } else { image.len() as u32 };
        manifest.domains[index] =
            DomainRecord { image_offset, image_length: file.len() as u32, ..record(profile, index) };
        image.extend(file);
        image.resize(image.len().next_multiple_of(PAGE_SIZE), 0);
    }
    manifest.length = image.len() as u32;
    image[..size_of::<Manifest>()].copy_from_slice(manifest.as_bytes());
    image
}

fn record(profile: &Profile, index: usize) -> DomainRecord {
    let domain = &profile.domains[index];
    let manifests = || profile.members(index).map(|service| &service.manifest);
    let needed = profile.members(index).flat_map(|service| &service.needs).flat_map(|(_, binding)| binding.endpoints());
    let remote =
        needed.filter(|&&endpoint| profile.services[profile.endpoints[endpoint].service].domain != Some(index));
    let grants: Grants = manifests().map(|manifest| manifest.grants).collect();
    let supervised = if grants.contains(Grants::SUPERVISE) { u64::MAX } else { 0 };
    DomainRecord {
        name: padded(&domain.name),
        services: padded(&domain.services.join(",")),
        callable: remote.fold(supervised, |bits, endpoint| bits | 1 << endpoint),
        memory_limit: manifests().map(|manifest| manifest.memory).fold(0, u64::saturating_add),
        cpu_budget: manifests().map(|manifest| manifest.cpu_budget).fold(0, u32::max),
        can_restart: manifests().all(|manifest| manifest.can_restart).into(),
        class: domain.class as u32,
        grants: grants.bits(),
        ..DomainRecord::new_zeroed()
    }
}

/// The profile's checks see to it that the text fits.
fn padded<const N: usize>(text: &str) -> [u8; N] {
    let mut bytes = [0; N];
    bytes[..text.len()].copy_from_slice(text.as_bytes());
    bytes
}

#[cfg(test)]
mod tests {
    use zerocopy::FromBytes;

    use super::*;
    use crate::profile::tests::{GOOD, Tree};

    #[test]
    fn a_domain_gets_what_its_services_ask_for_and_no_more() {
        let tree = Tree::new();
        let fs = "provides = [\"Stream\"]\nneeds = { a = \"shim.Tasks\" }\ngrants = [\"objects\"]\nmemory = \"310M\"\n\
            restart = false\ncpu-budget = \"9s\"";
        tree.service("services/fs", "fs", fs);
        let image = image(&tree.load(GOOD).unwrap(), &[vec![1; PAGE_SIZE + 1], vec![2; 3]]);
        let (manifest, _) = Manifest::read_from_prefix(&image).unwrap();
        let [memory, init, ..] = &manifest.domains;
        assert_eq!((manifest.length as usize, manifest.pager), (image.len(), 1));
        assert_eq!(manifest.endpoints[..3], [0, 1, 2]);
        assert_eq!(manifest.services[..4], [0, 0, KERNEL_IMAGE, 1]);
        assert_eq!((memory.class, memory.callable, memory.grants), (1, 0b100, Grants::OBJECTS.bits()));
        assert_eq!((memory.memory_limit, &memory.services[..6]), (326 << 20, &b"mm,fs\0"[..]));
        assert_eq!((init.class, init.callable, init.grants, init.memory_limit), (2, 0, 0, 16 << 20));
        assert_eq!([memory, init].map(|domain| (domain.can_restart, domain.cpu_budget)), [(0, 9000), (1, 5000)]);
        assert_eq!((init.image_offset as usize % PAGE_SIZE, init.image_length), (0, 3));
        assert_eq!(image[init.image_offset as usize..][..4], [2, 2, 2, 0]);
    }
}
