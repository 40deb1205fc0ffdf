//! The agent suite's constants, load plan and matching rules.
