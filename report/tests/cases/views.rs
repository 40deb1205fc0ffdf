//! The console, Markdown and HTML all show the whole of the view that they are given.

use std::collections::BTreeSet;

use perfkit_report::render::{console, html, markdown};
use perfkit_report::view::View;
use serde_json::Value;

use crate::comparing::pair;
use crate::pages::{failing, passing, stepped, suite};
use crate::scenes::{hostile, run};

/// Every string in the serialised view, so that a field which is added later is covered too.
fn texts(view: &View) -> BTreeSet<String> {
    let (mut texts, mut rest) = (BTreeSet::new(), vec![serde_json::to_value(view).unwrap()]);
    // The page lays the required targets out as gauges, which have no row of headings.
    if let Some(heading) = rest[0].pointer_mut("/targets/table/heading") {
        heading.take();
    }
    while let Some(value) = rest.pop() {
        match value {
            Value::String(text) => drop(texts.insert(text)),
            Value::Array(items) => rest.extend(items),
            Value::Object(fields) => rest.extend(fields.into_iter().map(|(_, value)| value)),
            _ => {}
        }
    }
    texts
}

/// The text without what the formats may change: spacing, case, escapes and the marks of code.
fn plain(text: &str) -> String {
    let text = text.replace('\x1b', "\\u{1b}").to_lowercase();
    text.chars().filter(|c| !c.is_whitespace() && !"\\`\u{2060}".contains(*c)).collect()
}

/// What a browser shows of a page, without its charts' data.
fn shown(page: &str) -> String {
    let main = page.split_once("<main>").unwrap().1.split_once("</main>").unwrap().0;
    let text: String =
        main.split('<').map(|part| part.split_once('>').map_or(part, |p| p.1)).collect();
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

#[track_caller]
fn assert_all_is_shown(view: &View) {
    let reports = [
        ("the console", anstream::adapter::strip_str(&console::view(view)).to_string()),
        ("Markdown", markdown::view(view)),
        ("HTML", shown(&html::view(view))),
    ];
    let texts = texts(view);
    assert!(texts.len() > 20, "{texts:?}");
    for (format, report) in reports {
        let all = plain(&report);
        let missing: Vec<_> = texts.iter().filter(|text| !all.contains(&plain(text))).collect();
        assert!(missing.is_empty(), "{format} lacks {missing:?}:\n{report}");
    }
}

#[test]
fn every_text_of_a_view_is_in_all_three_formats() {
    let runs = [passing(), failing(), stepped(), hostile()].map(|entries| run(0, entries));
    let comparisons = [pair(passing(), failing()), pair(hostile(), hostile())];
    let runs = runs.into_iter().chain([suite()]).map(|run| View::of_run(&run));
    for view in runs.chain(comparisons.iter().map(View::of_comparison)) {
        assert_all_is_shown(&view);
        assert_all_is_shown(&view.brief());
    }
}

#[test]
fn a_brief_view_leaves_out_details_and_adds_nothing() {
    let view = View::of_run(&run(0, failing()));
    let (full, brief) = (texts(&view), texts(&view.brief()));
    assert!(brief.is_subset(&full));
    for detail in ["To repeat this run", "busiest thread", "what happened"] {
        assert!(full.contains(detail) && !brief.contains(detail), "{detail}");
    }
}
