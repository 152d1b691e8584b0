//! The connections that wait for a listener to accept them.

use super::{ALL_NEWS, End, NO_NEWS, Party, Phase, when};
use crate::NetworkService;
use crate::protocols::Protocol;
use alloc::{collections::VecDeque, vec::Vec};
use core::mem;
use tessera_api::errno::{EAGAIN, ECONNREFUSED, EINVAL};
use tessera_api::readiness::{EVENTS, INPUT, READABLE};
use tessera_api::{Handle, Parcel};
use tessera_sdk::Result;
use tessera_sdk::fallible::{Arc, TryGrow, try_arc};
use tessera_sdk::sync::Mutex;

#[derive(Default)]
struct Line {
    /// The servers' ends of connections that are open. As on Linux, there may be one more than the limit.
    open: VecDeque<End>,
    /// TCP's requests that found no room. They open as soon as there is some.
    opening: VecDeque<End>,
    limit: usize,
    /// What each server's end starts as.
    listener: Party,
    has_waiters: bool,
}

pub struct Backlog {
    handle: Handle,
    line: Mutex<Line>,
}

impl Backlog {
    /// One that refuses everyone until it is [updated](Self::update).
    pub fn new(handle: Handle) -> Result<Arc<Self>> {
        let mut line = Line::default();
        line.listener.shut.read = true;
        try_arc(Self { handle, line: Mutex::new(line) })
    }

    fn show(&self, net: &NetworkService, line: &Line, news: u32) {
        let events = when(!line.open.is_empty(), READABLE) | line.listener.shut.events(None);
        net.readiness.change(self.handle.0, EVENTS, events, news);
    }

    /// Changes the listener and the limit, and publishes what follows.
    pub fn update(&self, net: &NetworkService, change: impl FnOnce(&mut Party, &mut usize)) {
        let line = &mut *self.line.lock();
        change(&mut line.listener, &mut line.limit);
        self.admit(net, line);
        self.show(net, line, ALL_NEWS);
    }

    /// Gives what room there is to those who wait for it.
    fn admit(&self, net: &NetworkService, line: &mut Line) {
        while !line.opening.is_empty() && line.open.len() <= line.limit && line.open.try_make_room(1).is_ok() {
            let Some(end) = line.opening.pop_front() else { break };
            if end.with(net, |view| (view.phase() == Phase::Opening).then(|| view.open())).is_some() {
                // Room was made.
                let _ = line.open.try_push(end);
            }
        }
        if mem::take(&mut line.has_waiters) {
            net.waiters.release(&net.readiness, self.handle);
        }
    }

    /// Connects a client, and gives its end. `adapt` makes the server's party from the listener's.
    pub fn join(
        &self,
        net: &NetworkService,
        protocol: Protocol,
        client: Party,
        adapt: impl FnOnce(&mut Party),
    ) -> Result<End> {
        let line = &mut *self.line.lock();
        if line.listener.shut.read {
            return Err(ECONNREFUSED);
        }
        let has_room = line.open.len() <= line.limit;
        if !has_room && protocol != Protocol::Tcp {
            net.waiters.add(&net.readiness, client.handle.ok_or(EINVAL)?, self.handle, false)?;
            line.has_waiters = true;
            return Err(EAGAIN);
        }
        if line.opening.len() == line.opening.capacity() {
            // Clients that gave up must not make it grow.
            line.opening.retain(|end| end.with(net, |view| view.phase() == Phase::Opening));
        }
        let mut server = Party { handle: None, shut: Default::default(), ..line.listener.clone() };
        adapt(&mut server);
        let (phase, queue) = if has_room { (Phase::Open, &mut line.open) } else { (Phase::Opening, &mut line.opening) };
        let [client, server] = End::pair(protocol, phase, client, server)?;
        queue.try_push(server)?;
        client.with(net, |view| view.update(|_| {}));
        if has_room {
            self.show(net, line, INPUT);
        }
        Ok(client)
    }

    /// Takes the oldest connection, if `adopt` succeeds with it. Only the holder of the listener's lock may.
    pub fn accept<T>(&self, net: &NetworkService, blocks: bool, adopt: impl FnOnce(End) -> Result<T>) -> Result<T> {
        let oldest = {
            let line = self.line.lock();
            line.open.front().cloned().ok_or(if blocks && line.listener.shut.read { EINVAL } else { EAGAIN })?
        };
        let adopted = adopt(oldest)?;
        let line = &mut *self.line.lock();
        line.open.pop_front();
        let before = line.open.len();
        self.admit(net, line);
        self.show(net, line, if line.open.len() > before { INPUT } else { NO_NEWS });
        Ok(adopted)
    }

    /// How many connections wait, and the limit.
    pub fn load(&self) -> (usize, usize) {
        let line = self.line.lock();
        (line.open.len(), line.limit)
    }

    /// Adds the parcels that wait for connections that are not yet accepted.
    pub fn list_parcels(&self, net: &NetworkService, list: &mut Vec<Parcel>) -> Result<()> {
        self.line.lock().open.iter().try_for_each(|end| end.with(net, |view| view.list_parcels(list)))
    }

    /// Resets or refuses all who wait, and all who come later.
    pub fn close(&self, net: &NetworkService) {
        let line = &mut *self.line.lock();
        line.listener.shut.read = true;
        for end in mem::take(&mut line.open).into_iter().chain(mem::take(&mut line.opening)) {
            end.with(net, |view| view.close(true));
        }
        self.admit(net, line);
    }
}
