//! The engine on real sockets. These assert counts, verdicts and lower bounds, which hold on a
//! busy machine.

mod capacity;
mod encodings;
mod endings;
mod fanouts;
mod feed;
mod handshakes;
mod http2;
mod jobs;
mod keep_alive;
mod loads;
mod metrics;
mod own_tasks;
mod real_servers;
mod requests;
mod responses;
mod rig;
mod secrets;
mod shards;
mod stamps;
mod streams;
mod users;
