//! Why a connection or a look-up failed, and whether the generator itself is to blame.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use libc::{
    EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EHOSTUNREACH, EMFILE, ENETUNREACH, ENFILE, ENOBUFS,
    ENOMEM,
};

/// The codes by which a process is told that it is out of descriptors or memory.
const NO_RESOURCES: [i32; 4] = [EMFILE, ENFILE, ENOBUFS, ENOMEM];
/// The codes by which it is told that it is out of local ports.
const NO_PORTS: [i32; 2] = [EADDRNOTAVAIL, EADDRINUSE];

fn is_any(error: &io::Error, codes: &[i32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Why no address has connected so far.
pub(super) enum Failure {
    NothingTried,
    /// This machine cannot send to the address at all, as when IPv6 is off.
    Unusable(SocketAddr),
    Failed(io::Error),
}

impl Failure {
    pub fn new(error: io::Error, address: SocketAddr, can_use: fn(SocketAddr) -> bool) -> Self {
        match error.raw_os_error() {
            Some(EAFNOSUPPORT) => Self::Unusable(address),
            Some(EADDRNOTAVAIL) if !can_use(address) => Self::Unusable(address),
            _ => Self::Failed(error),
        }
    }

    /// The more telling of two failures, or the first of two that tell as much.
    pub fn or(self, other: Self) -> Self {
        if other.rank() > self.rank() { other } else { self }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::NothingTried => 0,
            Self::Unusable(_) => 1,
            Self::Failed(error) if is_any(error, &[ENETUNREACH, EHOSTUNREACH]) => 2,
            // The address that the generator had no means to try may be the one that works.
            Self::Failed(error) if is_any(error, &NO_RESOURCES) || is_any(error, &NO_PORTS) => 5,
            Self::Failed(error) if error.kind() == io::ErrorKind::ConnectionRefused => 4,
            Self::Failed(_) => 3,
        }
    }

    pub fn into_error(self) -> io::Error {
        match self {
            Self::NothingTried => io::Error::other("the host has no address"),
            Self::Unusable(address) => {
                let (own, other) = if address.is_ipv6() { (6, 4) } else { (4, 6) };
                let message = format!(
                    "this machine cannot reach {}, because IPv{own} is off or has no address \
                     here; turn it on, or use an IPv{other} address",
                    address.ip()
                );
                io::Error::new(io::ErrorKind::NetworkUnreachable, message)
            }
            Self::Failed(error) => error,
        }
    }
}

/// Whether this machine has an address to send from. Connecting a UDP socket finds that out without
/// sending anything, and needs none of the TCP ports that may have run out.
pub(super) fn can_use(address: SocketAddr) -> bool {
    let any = match address {
        SocketAddr::V4(_) => SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)),
        SocketAddr::V6(_) => SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0)),
    };
    let probe = UdpSocket::bind(any).and_then(|socket| socket.connect(address));
    !probe.is_err_and(|error| is_any(&error, &[EADDRNOTAVAIL, EAFNOSUPPORT, ENETUNREACH]))
}

/// The C library may call a name unknown when it merely had no descriptor to read a file or to ask
/// a name server. This must be called at once after the look-up, while `errno` still tells.
pub(super) fn true_cause_of_lookup(error: io::Error) -> io::Error {
    let errno = io::Error::last_os_error();
    if is_any(&errno, &NO_RESOURCES) {
        return errno;
    }
    let probe = std::os::unix::net::UnixDatagram::unbound();
    probe.err().filter(|probe| is_any(probe, &NO_RESOURCES)).unwrap_or(error)
}

/// Why a look-up failed, in a form that can be given to every connection that waited for it.
pub(super) enum LookupFailure {
    Exhausted(i32),
    NotFound(String),
}

impl LookupFailure {
    /// There is no error when the look-up ended well but found nothing.
    pub fn new(host: &str, error: Option<io::Error>) -> Self {
        let code = error.as_ref().and_then(io::Error::raw_os_error);
        if let Some(code) = code.filter(|code| NO_RESOURCES.contains(code)) {
            return Self::Exhausted(code);
        }
        let cause = error.map_or_else(|| "it has no address".to_owned(), |error| error.to_string());
        let cause = cause.trim_start_matches("failed to lookup address information: ");
        Self::NotFound(format!("the host `{host}` could not be looked up: {cause}"))
    }

    pub fn to_error(&self) -> io::Error {
        match self {
            Self::Exhausted(code) => io::Error::from_raw_os_error(*code),
            Self::NotFound(message) => io::Error::other(message.clone()),
        }
    }
}
