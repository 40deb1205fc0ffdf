//! The chat-and-agent protocol as serde types.
