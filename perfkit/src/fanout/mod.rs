//! Publishes on one connection and times the delivery to many others.

mod finder;
mod pointer;
mod publish;
mod subscriber;
mod subscription;
mod transport;

pub use publish::Fanout;
pub use subscription::Subscription;
