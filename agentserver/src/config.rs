//! What the environment asks of the server.

use std::num::NonZeroU32;
use std::time::Duration;

use agentwire::{Limit, Settings, launch};
use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Map, Value, json};

use crate::Fault;

const LONGEST: Duration = Duration::from_secs(86_400);

pub struct Config {
    pub port: u16,
    pub database_url: String,
    pub settings: Settings,
    pub fault: Option<Fault>,
}

impl Config {
    pub fn from_env() -> Result<Self> {
        let port = variable(launch::PORT).unwrap_or_else(|| "0".to_owned());
        let settings = variable(launch::SETTINGS).unwrap_or_default();
        let fault = variable(launch::FAULT).map(|text| text.parse());
        Ok(Self {
            port: port.parse().map_err(|_| {
                anyhow!("{} is {port:?}: give a number from 0 to 65535", launch::PORT)
            })?,
            database_url: variable(launch::DATABASE_URL).with_context(|| {
                format!("set {} to sqlite://FILE?mode=rwc or postgres://…", launch::DATABASE_URL)
            })?,
            settings: parse_settings(&settings).context(launch::SETTINGS)?,
            fault: fault.transpose().context(launch::FAULT)?,
        })
    }
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// Works on the settings' JSON form, so that the keys are spelled in one place.
fn parse_settings(text: &str) -> Result<Settings> {
    let mut settings: Map<String, Value> = serde_json::from_value(json!(Settings::default()))?;
    for pair in text.split_whitespace() {
        let (key, value) = pair.split_once('=').with_context(|| format!("{pair:?} has no `=`"))?;
        ensure!(
            settings.contains_key(key),
            "there is no setting {key:?}; the nearest is `{}`",
            nearest(key, settings.keys().map(String::as_str))
        );
        let (parsed, wanted) = if key.starts_with("ratelimit.") {
            (
                limit(value).map(|limit| json!(limit)),
                "a rate and a burst above 0, such as 60/min:20",
            )
        } else if ["_interval", "_timeout", "_ttl"].iter().any(|end| key.ends_with(end)) {
            let millis = duration(value).map(|duration| duration.as_millis());
            (millis.filter(|&ms| ms > 0).map(|ms| json!(ms)), "1ms to 24h, with its unit")
        } else {
            (count(value).map(|count| json!(count)), "a whole number above 0")
        };
        settings[key] = parsed.with_context(|| format!("{key} is {value:?}: give {wanted}"))?;
    }
    Ok(serde_json::from_value(settings.into())?)
}

fn limit(text: &str) -> Option<Limit> {
    let (per_minute, burst) = text.split_once("/min:")?;
    Some(Limit { per_minute: count(per_minute)?, burst: count(burst)? })
}

fn count(text: &str) -> Option<u32> {
    text.parse().ok().map(NonZeroU32::get)
}

pub fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|duration| *duration <= LONGEST)
}

pub fn nearest<'a>(text: &str, names: impl Iterator<Item = &'a str>) -> &'a str {
    names.min_by_key(|name| strsim::damerau_levenshtein(text, name)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_change_only_what_they_name() {
        let text = "ratelimit.message=6/min:2 sync.run_patch_coalesce_interval=1.2s \
                    agent.max_inflight_events=3";
        let expected = Settings {
            message: Limit { per_minute: 6, burst: 2 },
            coalesce_interval: Duration::from_millis(1_200),
            max_inflight_events: 3,
            ..Settings::default()
        };
        assert_eq!(parse_settings(text).unwrap(), expected);
    }

    #[test]
    fn a_bad_setting_says_what_would_be_right() {
        for (text, advice) in [
            ("ratelimit.mesage=1/min:1", "the nearest is `ratelimit.message`"),
            ("ratelimit.message=0/min:1", "such as 60/min:20"),
            ("agent.ack_timeout=30", "with its unit"),
            ("agent.ack_timeout=9years", "1ms to 24h"),
            ("sync.outbound_queue_max=0", "above 0"),
            ("agent.ack_timeout", "has no `=`"),
        ] {
            let error = parse_settings(text).unwrap_err().to_string();
            assert!(error.contains(advice), "{text}: {error}");
        }
    }
}
