//! The `perfkit` command.

fn main() {}
