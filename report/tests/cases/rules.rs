use perfkit_report::rule::Rule;
use proptest::prelude::*;

use crate::records::plan;

fn rule(text: &str) -> Rule {
    text.parse().unwrap()
}

#[test]
fn other_tools_spellings_mean_the_same() {
    for text in ["p(95)<500ms", "p95(latency) < 500ms", "P95 < 0.5s", "p95_ms<500", "p95<500"] {
        assert_eq!(rule(text), rule("p95<500ms"), "{text}");
    }
    assert_eq!(rule("error_rate < 1 %"), rule("error-rate<1%"));
    assert_eq!(rule("avg<1s"), rule("mean<1000"));
    assert_eq!(rule("med<=1s"), rule("p50<=1s"));
}

#[test]
fn a_name_is_taken_whole() {
    assert_eq!(rule("p95<1s for GET /a/{id}:b").series, "GET /a/{id}:b");
    assert_eq!(rule("p95<1s FOR wait for <x>").series, "wait for <x>");
}

#[test]
fn bad_rules_are_refused_quoting_the_rule_and_saying_why() {
    let cases = [
        ("avg=123", "<="),
        ("error-rate<1", "`%`"),
        ("error-rate<0.01", "`%`"),
        ("p0<1s", "between 0 and 100"),
        ("p100<1s", "`max`"),
        ("p95<0ms", "never pass"),
        ("rps<=0", "never pass"),
        ("error-rate>100%", "never pass"),
        ("error-rate<0%", "error-rate<=0%"),
        ("eror-rate<1%", "did you mean `error-rate`"),
        ("p99<1%", "is a time"),
        ("p99<1s for", "needs a name"),
    ];
    for (text, why) in cases {
        let error = text.parse::<Rule>().unwrap_err().to_string();
        assert!(error.contains(text) && error.contains(why), "{text}: {error}");
    }
}

#[test]
fn a_rule_that_its_plan_cannot_meet_is_refused() {
    let (plan, names) = (plan("100/s for 10s", &[]), ["GET /checkout".to_owned()]);
    let check = |text| rule(text).check_against(&plan, Some(&names)).map_err(|e| e.to_string());
    assert!(check("rps>200").unwrap_err().contains("offers 100/s"));
    assert!(check("count>1000").unwrap_err().contains("sends 1,000"));
    assert!(check("p99<1s for GET /chekout").unwrap_err().contains("did you mean `GET /checkout`"));
    assert_eq!((check("rps>=100"), check("count>=1000 for GET /checkout")), (Ok(()), Ok(())));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_rule_reads_back_as_it_is_shown(
        text in "((p[1-9][0-9]?(\\.[0-9]{1,3})?|avg|min|max) ?[<>]=? ?[1-9][0-9]{0,4}(\\.[0-9])?(us|ms|s|)|error-rate<=?[1-9]\\.[0-9]{1,3}%|(rps|count|missed)>[1-9][0-9]{0,5})( for [!-~][ -~]{0,20})?"
    ) {
        let read = rule(&text);
        prop_assert_eq!(rule(&read.to_string()), read);
    }

    #[test]
    fn no_text_panics(text in "(p99|p\\(|\\)|max|rps|<|>=|≤| for |[0-9.]{1,30}|ms|%|/|\\PC| )*") {
        let _ = text.parse::<Rule>();
    }
}
