//! Seeds a chat world through the public API and acts in it.
