//! Real handshakes, with certificates that the `openssl` command makes for each test.

mod explain;
mod p521;
mod servers;
mod sessions;
mod trust;
