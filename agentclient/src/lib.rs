//! The REST and gateway client for people, viewers and adapters.
