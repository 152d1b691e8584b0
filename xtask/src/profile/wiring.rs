//! Connecting placed services: the order in which they start, their endpoints, and what each need is bound to.

use std::collections::HashMap;

use anyhow::Result;
use tessera_abi::boot::MAX_SERVICES;
use tessera_abi::rpc::MAX_ENDPOINTS;

use super::document::Word;
use super::manifest::{Interface, Need};
use super::placement::Placed;
use super::{Binding, Endpoint, SHIM, Service};

/// The order of start-up where `after` leaves a choice. Other services follow these, but [`LAST`] follows all.
const FIRST: &[&str] = &["fs", "mm", "proc", "uart", "tty", "net", "ipc", SHIM, LAST];
const LAST: &str = "init";
/// In place of a service in a need: every one that provides the interface.
const ALL: &str = "*";

/// The services in the order in which they start, and all endpoints by number.
pub fn connect(mut placed: Vec<Placed>) -> Result<(Vec<Service>, Vec<Endpoint>)> {
    // Placement has no say in the numbering, so a domain has the same image in every profile that holds it.
    placed.sort_by_cached_key(|service| {
        let role = if service.is_shim() { SHIM } else { &service.name.text };
        let rank = FIRST.iter().position(|name| *name == role).unwrap_or(FIRST.len());
        (rank, !service.built_in, service.built_in.then(|| service.name.text.clone()))
    });
    let order = start_order(&placed)?;
    check_nodes(&placed)?;
    let mut endpoints = Vec::new();
    for (index, service) in placed.iter().enumerate() {
        let number = order.iter().take_while(|&&other| other != index).count();
        endpoints.extend(endpoints_of(service, number));
        if index >= MAX_SERVICES || endpoints.len() > MAX_ENDPOINTS {
            let limits = format!("{MAX_SERVICES} services and {MAX_ENDPOINTS} provided interfaces");
            return Err(service.name.place.error(format!("no room for {}: a system has {limits}", service.name)));
        }
    }
    let in_order: Vec<_> = order.iter().map(|&index| &placed[index]).collect();
    let bind = |need: &Need| {
        if need.service.text == ALL {
            let offered = endpoints
                .iter()
                .enumerate()
                .filter(|(_, it)| it.interface.name == need.interface.text && !it.is_vacant);
            return Ok((need.field.clone(), Binding::All(offered.map(|(number, _)| number).collect())));
        }
        let provider = find(in_order.iter().copied(), &need.service)?;
        let offered = || endpoints.iter().enumerate().filter(|(_, endpoint)| endpoint.service == provider);
        let (endpoint, _) = offered().find(|(_, it)| it.interface.name == need.interface.text).ok_or_else(|| {
            let kind = format!("{} interface", need.service);
            need.interface.unknown(&kind, offered().map(|(_, endpoint)| &endpoint.interface.name))
        })?;
        Ok((need.field.clone(), Binding::One(endpoint)))
    };
    let service = |placed: &&Placed| {
        Ok(Service {
            needs: placed.manifest.needs.iter().map(bind).collect::<Result<_>>()?,
            name: placed.name.text.clone(),
            manifest: placed.manifest.clone(),
            domain: placed.domain,
        })
    };
    Ok((in_order.iter().map(service).collect::<Result<_>>()?, endpoints))
}

/// A program that takes the shim's place also takes its endpoints, so other domains keep their images.
fn endpoints_of(service: &Placed, number: usize) -> impl Iterator<Item = Endpoint> {
    let (own, inherited) = (&service.manifest.provides[..], service.stands_for.as_deref().unwrap_or_default());
    let lacks = |list: &[Interface], interface: &Interface| list.iter().all(|other| other.path != interface.path);
    let all = inherited.iter().chain(own.iter().filter(move |interface| lacks(inherited, interface)));
    all.map(move |it| Endpoint { service: number, interface: it.clone(), is_vacant: lacks(own, it) })
}

fn check_nodes(placed: &[Placed]) -> Result<()> {
    let mut owners = HashMap::new();
    for service in placed {
        for (node, _) in &service.manifest.nodes {
            if let Some(first) = owners.insert(&node.text, &service.name) {
                return Err(node.place.error(format!("both {first} and {} offer /dev/{}", service.name, node.text)));
            }
        }
    }
    Ok(())
}

fn find<'a>(services: impl Iterator<Item = &'a Placed> + Clone, name: &Word) -> Result<usize> {
    let is_meant = |service: &Placed| service.name.text == name.text || name.text == SHIM && service.is_shim();
    let found = services.clone().position(is_meant);
    found.ok_or_else(|| name.unknown("service", services.map(|service| &service.name.text)))
}

/// Indices of `placed`, each after those that its manifest names and otherwise as early as it stands.
fn start_order(placed: &[Placed]) -> Result<Vec<usize>> {
    let earlier = |service: &Placed| service.manifest.after.iter().map(|name| find(placed.iter(), name)).collect();
    let after: Vec<Vec<usize>> = placed.iter().map(earlier).collect::<Result<_>>()?;
    let mut waiting: Vec<_> = (0..placed.len()).collect();
    waiting.sort_by_key(|&index| placed[index].name.text == LAST);
    let mut order = Vec::new();
    while let Some(&first) = waiting.first() {
        let blocker = |index: usize| after[index].iter().position(|other| waiting.contains(other));
        if let Some(ready) = waiting.iter().position(|&index| blocker(index).is_none()) {
            order.push(waiting.remove(ready));
            continue;
        }
        // Every service that is left waits for another that is left, so following them comes round.
        let mut chain = vec![first];
        while let Some((&last, position)) = chain.last().and_then(|last| Some((last, blocker(*last)?))) {
            let next = after[last][position];
            if let Some(start) = chain.iter().position(|&index| index == next) {
                let names: Vec<_> = chain[start..].iter().chain([&next]).map(|&it| &*placed[it].name.text).collect();
                let cause = format!("start-up cycle: {}; remove one from its `after`", names.join(" after "));
                return Err(placed[last].manifest.after[position].place.error(cause));
            }
            chain.push(next);
        }
    }
    Ok(order)
}
