//! Who is in a test's world, and who sends each message where.

use agentwire::Settings;

use crate::constants::*;
use crate::plan::{Plan, PlanError, senders_for};

/// The size of one test's world.
///
/// Things are dealt round the channels by number: sender `n` and run `n` are in channel
/// `n % channels`, and channel `c` has agent `c % agents`. Triggerers and listeners are in all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Layout {
    /// Channels.
    pub channels: usize,
    /// Agents.
    pub agents: usize,
    /// People who post plain messages.
    pub senders: usize,
    /// People who mention agents.
    pub triggerers: usize,
    /// People who only listen.
    pub listeners: usize,
    /// Runs that are queued before the load, each with its own viewers.
    pub runs: usize,
    /// Samples that the test's target gets each second.
    pub sample_rate: f64,
}

/// Who posts one message of a load, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Turn {
    /// A sender replies in a seeded thread.
    Reply {
        /// The sender's number.
        sender: usize,
        /// The sender's channel.
        channel: usize,
        /// The thread's number in that channel.
        thread: usize,
    },
    /// A triggerer opens a thread by mentioning the channel's agent.
    Mention {
        /// The triggerer's number.
        triggerer: usize,
        /// The channel's number.
        channel: usize,
        /// The agent's number.
        agent: usize,
    },
}

impl Layout {
    /// The world of the invocation test.
    pub fn invocation(defaults: &Settings) -> Result<Self, PlanError> {
        let plan = Plan::derive(defaults)?;
        let (triggerers, sample_rate) = (plan.triggerers, TRIGGER_RATE.into());
        Ok(Self { triggerers, sample_rate, ..Self::with_agents(&plan) })
    }

    /// The world of the patch test.
    pub fn patch(defaults: &Settings) -> Result<Self, PlanError> {
        let plan = Plan::derive(defaults)?;
        let (runs, sample_rate) = (plan.runs(), plan.patch_sample_rate());
        Ok(Self { runs, sample_rate, ..Self::with_agents(&plan) })
    }

    fn with_agents(&Plan { agents, senders, .. }: &Plan) -> Self {
        Self { channels: agents * CHANNELS_PER_AGENT, agents, senders, ..Self::default() }
    }

    /// A world without agents, with senders enough for `rate` messages a second.
    pub fn chat(rate: u32, listeners: usize) -> impl Fn(&Settings) -> Result<Self, PlanError> {
        move |defaults| {
            let senders = senders_for(rate, defaults)?;
            let sample_rate = f64::from(rate) * listeners.max(1) as f64;
            Ok(Self { channels: CHAT_CHANNELS, senders, listeners, sample_rate, ..Self::default() })
        }
    }

    /// The turn of a load's message. Turns go round evenly, so that all stay within their budget.
    pub fn turn(&self, message: u64) -> Turn {
        let (mut replies, every) = (message as usize, TRIGGER_EVERY as usize);
        if self.triggerers > 0 {
            let mentions = replies / every;
            if replies % every == every - 1 {
                let channel = mentions % self.channels;
                let (triggerer, agent) = (mentions % self.triggerers, channel % self.agents);
                return Turn::Mention { triggerer, channel, agent };
            }
            replies -= mentions;
        }
        let (sender, thread) =
            (replies % self.senders, replies / self.channels % THREADS_PER_CHANNEL);
        Turn::Reply { sender, channel: sender % self.channels, thread }
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts = [
            (self.channels, "channels"),
            (self.agents, "agents"),
            (self.senders, "senders"),
            (self.triggerers, "triggering people"),
            (self.listeners, "listeners"),
            (self.runs, "runs"),
            (self.runs * VIEWERS_PER_RUN, "viewers"),
        ];
        let parts = counts.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}"));
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// The most turns that any one of each role gets in a minute of load.
    fn busiest(layout: Layout) -> [Option<u32>; 3] {
        let mut turns = HashMap::<_, u32>::new();
        for message in 0..u64::from(MESSAGE_RATE) * 60 {
            let takers = match layout.turn(message) {
                Turn::Reply { sender, .. } => vec![(0, sender)],
                Turn::Mention { triggerer, agent, .. } => vec![(1, triggerer), (2, agent)],
            };
            takers.into_iter().for_each(|taker| *turns.entry(taker).or_default() += 1);
        }
        [0, 1, 2].map(|role| turns.iter().filter(|(t, _)| t.0 == role).map(|(_, n)| *n).max())
    }

    #[test]
    fn nobody_uses_more_than_half_a_limit() {
        let defaults = Settings::default();
        assert_eq!(busiest(Layout::invocation(&defaults).unwrap()), [27, 15, 134].map(Some));
        assert_eq!(busiest(Layout::patch(&defaults).unwrap()), [Some(30), None, None]);
    }
}
