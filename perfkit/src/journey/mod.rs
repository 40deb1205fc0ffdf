//! Steps that are made of several requests.

mod flow;
mod job;

pub use flow::Flow;
pub use job::Job;
