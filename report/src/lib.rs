//! Units, profiles, rules, stored runs, verdicts and reports for perfkit.
