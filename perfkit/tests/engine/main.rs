//! The engine on real sockets. These assert counts, verdicts and lower bounds, which hold on a
//! busy machine.

mod capacity;
mod fanouts;
mod http2;
mod jobs;
mod loads;
mod metrics;
mod requests;
mod rig;
mod shards;
mod streams;
