//! Whether a database syncs its commits, judged from its own settings.

use agentwire::DatabaseInfo;

/// Says which setting keeps commits from being synced, if one does. What is unknown is not durable.
pub fn check_durable(database: &DatabaseInfo) -> Result<(), String> {
    let engine = &database.engine;
    let needs: &[(&str, &[&str])] = match engine.as_str() {
        "sqlite" => &[("synchronous", &["FULL", "EXTRA"])],
        "postgres" => &[
            ("fsync", &["on"]),
            ("synchronous_commit", &["on", "local", "remote_write", "remote_apply"]),
        ],
        _ => return Err(format!("the database is {engine:?}, neither sqlite nor postgres")),
    };
    for (key, durable) in needs {
        let value = database.durability.get(*key).map_or("", String::as_str);
        if !durable.contains(&value) {
            return Err(format!("{engine} has {key}={value:?}; syncing needs {}", durable[0]));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_durable(engine: &str, settings: &[(&str, &str)]) -> bool {
        let durability = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        check_durable(&DatabaseInfo { engine: engine.into(), durability }).is_ok()
    }

    #[test]
    fn every_setting_must_be_reported_and_on() {
        assert!(is_durable("sqlite", &[("synchronous", "FULL")]));
        assert!(is_durable("postgres", &[("fsync", "on"), ("synchronous_commit", "on")]));
        assert!(!is_durable("sqlite", &[("synchronous", "NORMAL")]));
        assert!(!is_durable("postgres", &[("fsync", "off"), ("synchronous_commit", "on")]));
        assert!(!is_durable("postgres", &[("fsync", "on")]));
        assert!(!is_durable("other", &[]));
    }
}
