//! The TLS sessions that one user may resume.
//!
//! rustls's own store is sized for a whole program, and reserves its room in advance.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustls::NamedGroup;
use rustls::client::{
    ClientSessionStore, Resumption, Tls12ClientSessionValue, Tls13ClientSessionValue,
};
use rustls::pki_types::ServerName;

/// The number of hosts that a user remembers. The one that was met first is forgotten first.
const MAX_HOSTS: usize = 16;
/// A TLS 1.3 ticket is used once. Most servers send two, and browsers keep that many.
const MAX_TICKETS: usize = 2;

/// One user's TLS sessions, so that only a user's own earlier handshake is ever resumed.
///
/// Nothing is allocated until it is used or cloned. A clone holds the same sessions.
#[derive(Debug, Default)]
pub(crate) struct Sessions(OnceLock<Arc<Store>>);

impl Sessions {
    pub(super) fn resumption(&self) -> Resumption {
        Resumption::store(self.store())
    }

    fn store(&self) -> Arc<Store> {
        self.0.get_or_init(Arc::default).clone()
    }
}

impl Clone for Sessions {
    fn clone(&self) -> Self {
        Self(self.store().into())
    }
}

#[derive(Debug, Default)]
struct Store(Mutex<Vec<Host>>);

#[derive(Debug)]
struct Host {
    name: ServerName<'static>,
    /// The key exchange that the server chose last, which may save a round trip next time.
    group: Option<NamedGroup>,
    tls12: Option<Box<Tls12ClientSessionValue>>,
    tls13: Vec<Tls13ClientSessionValue>,
}

impl Store {
    fn hosts(&self) -> MutexGuard<'_, Vec<Host>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find<T>(&self, name: &ServerName, get: impl FnOnce(&mut Host) -> Option<T>) -> Option<T> {
        self.hosts().iter_mut().find(|host| host.name == *name).and_then(get)
    }

    fn update(&self, name: ServerName<'static>, change: impl FnOnce(&mut Host)) {
        let mut hosts = self.hosts();
        if let Some(host) = hosts.iter_mut().find(|host| host.name == name) {
            return change(host);
        }
        let mut host = Host { name, group: None, tls12: None, tls13: Vec::new() };
        change(&mut host);
        push_bounded(&mut hosts, host, MAX_HOSTS);
    }
}

/// Drops the oldest item when the list is full. It reserves no spare room, since users are many.
fn push_bounded<T>(list: &mut Vec<T>, item: T, max: usize) {
    if list.len() == max {
        list.remove(0);
    }
    list.reserve_exact(1);
    list.push(item);
}

impl ClientSessionStore for Store {
    fn set_kx_hint(&self, name: ServerName<'static>, group: NamedGroup) {
        self.update(name, |host| host.group = Some(group));
    }

    fn kx_hint(&self, name: &ServerName<'_>) -> Option<NamedGroup> {
        self.find(name, |host| host.group)
    }

    fn set_tls12_session(&self, name: ServerName<'static>, session: Tls12ClientSessionValue) {
        self.update(name, |host| host.tls12 = Some(Box::new(session)));
    }

    fn tls12_session(&self, name: &ServerName<'_>) -> Option<Tls12ClientSessionValue> {
        self.find(name, |host| host.tls12.as_deref().cloned())
    }

    fn remove_tls12_session(&self, name: &ServerName<'static>) {
        self.find(name, |host| host.tls12.take());
    }

    fn insert_tls13_ticket(&self, name: ServerName<'static>, ticket: Tls13ClientSessionValue) {
        self.update(name, |host| push_bounded(&mut host.tls13, ticket, MAX_TICKETS));
    }

    fn take_tls13_ticket(&self, name: &ServerName<'static>) -> Option<Tls13ClientSessionValue> {
        self.find(name, |host| host.tls13.pop())
    }
}
