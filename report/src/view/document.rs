//! The parts of a view. All their text is raw: each format escapes it.
//!
//! What is called a detail here is left out of a [brief](View::brief) view.

use std::cmp::Reverse;

use serde::{Serialize, Serializer};

use super::Table;
use super::charts::Charts;
use crate::judge::Verdict;

/// What a report says of a run or a comparison.
///
/// It serialises as the text that every format must show, without charts or colours. That shape
/// follows the reports as they change, so scripts should read `run.json`.
#[derive(Default, Serialize)]
pub struct View {
    /// The name of the window or tab.
    #[serde(skip)]
    pub(crate) title: String,
    pub(crate) tags: Vec<Tag>,
    pub(crate) headline: Option<Headline>,
    pub(crate) facts: Vec<Fact>,
    pub(crate) targets: Option<Targets>,
    pub(crate) sections: Vec<Section>,
}

impl View {
    /// The same view without its details and charts, for a terminal or a comment.
    pub fn brief(mut self) -> Self {
        if let Some(headline) = &mut self.headline {
            headline.reasons.retain(|reason| !reason.detail);
            headline.remarks.retain(|remark| !remark.detail);
        }
        self.facts.retain(|fact| !fact.detail);
        self.targets = self.targets.map(Targets::brief);
        self.sections.retain(|section| !section.detail);
        self.sections.iter_mut().for_each(Section::shorten);
        self
    }

    /// The same view with the worst sections first, for a report that may be cut short.
    pub(crate) fn worst_first(mut self) -> Self {
        self.sections.sort_by_key(|section| Reverse(section.status.as_ref().map(|s| s.tone)));
        self
    }
}

/// Words in the colour of a verdict.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Status {
    #[serde(skip)]
    pub tone: Verdict,
    pub words: String,
}

impl Status {
    pub fn new(tone: Verdict, words: impl ToString) -> Self {
        Self { tone, words: words.to_string() }
    }

    pub fn of(verdict: Verdict) -> Self {
        Self::new(verdict, verdict)
    }
}

/// A few words that say which run this is.
#[derive(Serialize)]
pub(crate) enum Tag {
    /// A label and an identifier.
    Id(&'static str, String),
    Words(String),
    /// What sets the run apart from a plain one.
    Caveat(String),
}

/// The answer, and what supports it.
#[derive(Serialize)]
pub(crate) struct Headline {
    pub status: Status,
    pub reasons: Vec<Reason>,
    pub remarks: Vec<Reason>,
}

/// A sentence that explains a verdict or qualifies it.
#[derive(Default, Serialize)]
pub(crate) struct Reason {
    /// A label of its own, such as "red flag".
    pub label: Option<Status>,
    /// The number and title of the section that it comes from.
    pub source: Option<(usize, String)>,
    pub code: Option<String>,
    pub message: String,
    /// The verdict that it leads to, where that is not the verdict of its section.
    #[serde(skip)]
    pub tone: Option<Verdict>,
    pub detail: bool,
}

impl Reason {
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }
}

/// A labelled value, which may have several lines.
#[derive(PartialEq, Serialize)]
pub(crate) struct Fact {
    pub label: String,
    pub value: String,
    pub detail: bool,
}

impl Fact {
    pub fn new(label: &str, value: impl ToString) -> Self {
        Self { label: label.to_owned(), value: value.to_string(), detail: false }
    }

    pub fn detail(label: &str, value: impl ToString) -> Self {
        Self { detail: true, ..Self::new(label, value) }
    }

    /// A fact whose value is a list, apart by commas.
    pub fn list(label: &str, items: impl IntoIterator<Item = String>) -> Self {
        Self::new(label, Vec::from_iter(items).join(", "))
    }
}

/// The required targets of a run.
#[derive(Serialize)]
pub(crate) struct Targets {
    pub title: &'static str,
    /// What they were measured on.
    pub setting: String,
    pub table: Table,
    pub status: Status,
}

impl Targets {
    pub fn brief(mut self) -> Self {
        self.table.shorten();
        self
    }
}

/// One test, or another part of a report with a title of its own.
#[derive(Default, Serialize)]
pub(crate) struct Section {
    /// The place of its test in the run or comparison.
    pub number: Option<usize>,
    pub title: String,
    pub status: Option<Status>,
    /// What to know before any figure.
    pub lead: Vec<Fact>,
    /// The leading figures. They are details, since the tables have them too.
    pub tiles: Vec<Fact>,
    pub checks: Vec<Check>,
    pub findings: Vec<Fact>,
    pub notes: Vec<Fact>,
    pub parts: Vec<Part>,
    pub(super) reasons: Vec<Reason>,
    pub detail: bool,
}

impl Section {
    /// The reasons that none of its checks gives already.
    pub fn reasons(&self) -> impl Iterator<Item = &Reason> {
        let given =
            |message| self.checks.iter().any(|check| check.message.as_ref() == Some(message));
        self.reasons.iter().filter(move |reason| !given(&reason.message))
    }

    fn shorten(&mut self) {
        self.tiles.clear();
        self.checks.retain(|check| check.name.is_some());
        for check in &mut self.checks {
            (check.message, check.details, check.folded) = (None, Vec::new(), None);
        }
        for part in &mut self.parts {
            part.title = None;
            if let Content::Facts(facts) = &mut part.content {
                facts.retain(|fact| !fact.detail);
            }
        }
        self.parts.retain(|part| !part.detail && !part.is_empty());
    }
}

/// A rule or a gate, and how it went. One that has no name is a detail.
#[derive(Serialize)]
pub(crate) struct Check {
    pub status: Status,
    /// The rule, as its user would write it.
    pub name: Option<String>,
    pub value: Option<String>,
    pub interval: Option<Fact>,
    pub meter: Option<Meter>,
    /// The outcome in a sentence. This and the fields below are details.
    pub message: Option<String>,
    pub details: Vec<String>,
    /// The title and lines of a list that can stay closed.
    pub folded: Option<(&'static str, Vec<String>)>,
}

/// How near a value is to its limit.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Meter {
    pub words: String,
    /// The share of the limit that is used, from 1 to 100.
    pub used_percent: f64,
}

/// A table, list or chart of a section.
#[derive(Serialize)]
pub(crate) struct Part {
    /// Titles are details.
    pub title: Option<&'static str>,
    pub content: Content,
    pub detail: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Content {
    Table(Table),
    Facts(Vec<Fact>),
    /// A command to copy.
    Command(String),
    /// A slot that only HTML fills.
    #[serde(serialize_with = "no_text")]
    Charts(Charts),
}

fn no_text<S: Serializer>(_: &Charts, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_none()
}

impl Part {
    pub fn untitled(content: Content) -> Self {
        Self { title: None, detail: matches!(content, Content::Charts(_)), content }
    }

    pub fn table(title: &'static str, table: Table) -> Self {
        Self { title: Some(title), ..Self::untitled(Content::Table(table)) }
    }

    /// Facts with no value are left out, and so are repeats.
    pub fn facts(title: Option<&'static str>, all: impl IntoIterator<Item = Fact>) -> Self {
        let mut facts = Vec::new();
        for fact in all {
            facts.extend((!fact.value.is_empty() && !facts.contains(&fact)).then_some(fact));
        }
        Self { title, ..Self::untitled(Content::Facts(facts)) }
    }

    pub fn into_detail(self) -> Self {
        Self { detail: true, ..self }
    }

    pub fn is_empty(&self) -> bool {
        match &self.content {
            Content::Table(table) => table.rows.is_empty(),
            Content::Facts(facts) => facts.is_empty(),
            Content::Command(command) => command.is_empty(),
            Content::Charts(slot) => slot.charts.is_empty(),
        }
    }
}
