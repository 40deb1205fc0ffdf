//! The engine on real sockets. These assert counts, verdicts and lower bounds, which hold on a
//! busy machine.

mod fanouts;
mod loads;
mod metrics;
mod requests;
mod rig;
