//! Sharing a listener's places among its clients.
//!
//! While there is room, anyone may have any number of connections. Once there is none, a newcomer
//! takes the place of a client that has more than its share, or of a connection that sits idle.

use std::{
    collections::HashMap,
    fmt,
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// A new connection has this long to send a request, before it gives way to any newcomer.
const IDLE_AFTER: Duration = Duration::from_secs(5);

/// Whoever is at the other end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Client {
    /// An IPv4 address, or the first 64 bits of an IPv6 one, as one host may use all the rest.
    Network(IpAddr),
    /// A process on this machine, through the folder's socket.
    Local,
}

impl Client {
    pub fn at(address: IpAddr) -> Self {
        Self::Network(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network(address) => address.fmt(f),
            Self::Local => f.write_str("the folder's socket"),
        }
    }
}

/// What one connection is doing.
pub(super) struct Activity(Mutex<Requests>);

struct Requests {
    open: usize,
    /// When the last one ended, or the connection began.
    idle_since: Instant,
    has_ended_one: bool,
}

/// Counts a request as open until it is dropped.
pub(super) struct OpenRequest(Arc<Activity>);

impl Activity {
    pub fn new(now: Instant) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Requests { open: 0, idle_since: now, has_ended_one: false })))
    }

    pub fn start_request(self: &Arc<Self>) -> OpenRequest {
        self.0.lock().open += 1;
        OpenRequest(self.clone())
    }

    /// Whether it only holds its place. A pause between requests counts however short it is, or a
    /// client that polls would keep every place from others at its address.
    fn is_spare(&self, now: Instant) -> bool {
        self.idle_for(now).is_some_and(|idle| idle >= IDLE_AFTER || self.0.lock().has_ended_one)
    }

    /// How long it has had no request, unless it has one.
    fn idle_for(&self, now: Instant) -> Option<Duration> {
        let requests = self.0.lock();
        (requests.open == 0).then(|| now.saturating_duration_since(requests.idle_since))
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let mut requests = self.0.0.lock();
        requests.open -= 1;
        requests.idle_since = Instant::now();
        requests.has_ended_one = true;
    }
}

/// Picks the connection, by its key, that must give way to `newcomer`, if any must.
pub(super) fn give_way<'a, K>(
    held: impl Iterator<Item = (K, Client, &'a Activity)> + Clone,
    newcomer: Client,
    now: Instant,
) -> Option<K> {
    let mut counts: HashMap<Client, usize> = HashMap::new();
    for (_, client, _) in held.clone() {
        *counts.entry(client).or_default() += 1;
    }
    // With a margin, or two clients would take one place from each other for ever.
    let share = counts.get(&newcomer).copied().unwrap_or(0) + 1;
    held.filter(|(_, client, activity)| counts[client] > share || activity.is_spare(now))
        .max_by_key(|(_, client, activity)| (counts[client], activity.idle_for(now)))
        .map(|(key, ..)| key)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(address: &str) -> Client {
        Client::at(address.parse().unwrap())
    }

    fn choose(held: &[(&str, &Arc<Activity>)], newcomer: &str, now: Instant) -> Option<usize> {
        let held = held.iter().enumerate().map(|(key, (at, doing))| (key, client(at), &***doing));
        give_way(held, client(newcomer), now)
    }

    #[test]
    fn the_client_with_most_connections_gives_way_and_its_idle_one_first() {
        let now = Instant::now();
        let [busy, idle] = [now, now].map(Activity::new);
        let _request = busy.start_request();
        let held = [("10.0.0.1", &idle), ("10.0.0.1", &busy), ("10.0.0.2", &idle)];
        assert_eq!(choose(&held, "10.0.0.3", now), Some(0));
        assert_eq!(choose(&held, "10.0.0.2", now), None);
        assert_eq!(choose(&held, "10.0.0.1", now), None);
    }

    #[test]
    fn a_connection_that_sits_idle_gives_way_even_to_its_own_address() {
        let now = Instant::now();
        let [busy, idle] = [now, now].map(Activity::new);
        let _request = busy.start_request();
        let held = [("10.0.0.1", &busy), ("10.0.0.1", &idle)];
        assert_eq!(choose(&held, "10.0.0.1", now + IDLE_AFTER), Some(1));
        assert_eq!(choose(&held[..1], "10.0.0.1", now + IDLE_AFTER), None);
    }

    #[test]
    fn a_host_is_one_client_whichever_of_its_addresses_it_uses() {
        assert_eq!(client("2001:db8::1"), client("2001:db8::ffff:2"));
        assert_ne!(client("2001:db8::1"), client("2001:db8:0:1::1"));
        assert_eq!(client("::ffff:10.0.0.1"), client("10.0.0.1"));
    }
}
