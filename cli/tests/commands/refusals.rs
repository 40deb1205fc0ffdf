//! Bad input: exit 2 and a reason, with nothing sent, no folder made and no secret shown.

use crate::rig::Rig;

#[track_caller]
fn refused(rig: &Rig, line: &str, reason: &str) {
    let printed = rig.expect(line, 2, reason);
    assert!(!printed.contains("planted"), "{printed}");
    assert!(rig.shop.seen().is_empty());
    assert!(rig.files().iter().all(|file| file.ends_with("s.toml")));
}

#[test]
fn bad_flags_are_refused() {
    let rig = Rig::new();
    for (flags, reason) in [
        ("--duration 5000", "unit"),
        ("--threshold avg=123", "avg=123"),
        ("--rate 100/s --threshold rps>200", "rps>200"),
        ("--rate 5/s --users 2", "cannot be used with"),
        ("--rate 5/s --think 1s", "need a number of users"),
        ("--threads 0", "1 to 256 threads"),
        ("--shard 4/4", "not a shard"),
        ("--smoke=users", "give --users"),
        ("--smoke=rows", "needs a data file"),
        ("--body-file nowhere.json", "cannot read nowhere.json"),
        ("--body {{env.UNSET_HERE}}", "is not set"),
        ("--subscribers 5", "needs the subscribers' URL"),
        ("--subscribe ws://SHOP/socket", "must hold `{{id}}`"),
        ("--bearer ''", "token is empty"),
        ("-H planted", "Name: value"),
        ("-H Authorization: Bearer planted", "needs quotes"),
        ("-H X-Key: planted", "needs quotes"),
        ("--baerer=planted", "--bearer"),
        ("--bearer --planted_7Q", "unexpected argument"),
        ("--bearer planted --dpop-token planted", "cannot be used with"),
    ] {
        refused(&rig, &format!("run http://SHOP/ {flags}"), reason);
    }
    refused(&rig, "run 'htp://me:planted@SHOP/?a=b planted'", "did you mean `http://`?");
    refused(&rig, "run http://me:planted/1@SHOP/", "is wrong");
    refused(&rig, "run SHOP/?a=planted", "must start with http://");
    refused(&rig, "http://me:planted@SHOP/?a=planted", "write `perfkit run` before it");
}

#[test]
fn a_bad_scenario_is_refused_with_the_place() {
    let rig = Rig::new();
    for (text, reason) in [
        ("[load]\nrtae = '5/s'", "3:1: unknown key `rtae`; did you mean `rate`?"),
        ("[[request]]\nweight = '9'", "3:10: expected a number, without quotes"),
        ("rate = '5/s'", "2:1: unknown key `rate` here; it belongs under [load]"),
        ("[load]\nthresholds = []", "3:1: unknown key `thresholds` here; it belongs at the top"),
        ("[load]\nduration = 5000", "3:12: "),
        ("[load]\nrate = '5/s'\nusers = 2", "4:9: give only one of"),
        ("thresholds = [\n  'p99<1s',\n  'p99=1',\n]", "4:3: "),
        ("thresholds = 'p99<1s for GET /x'", "2:14: "),
        ("data = 's.tom'", "2:8: cannot read s.tom"),
        ("headers = 'X-Key: planted'", "2:11: expected a table"),
        ("bearer = planted", "2:10: "),
        ("[request]\nurl = '/'", "2:1: expected a list of tables"),
        ("[[request]]\nurl = 'htps://SHOP/'", "3:7: the URL"),
        ("[[request]]\nbody = 'planted {{usr}}'", "3:8: `{{usr}}` is not a placeholder"),
        ("[[request]]\nweight = 0", "2:1: `GET /` has a weight of 0"),
        ("[[request]]\ncapture = { a = '/a' }", "3:17: only a [[step]]"),
        ("[[step]]\ncapture = { a = 'token' }", "3:17: cannot capture `token`"),
        ("[[step]]\n[[step]]\nurl = '/{{var.a}}'", "3:1: `{{var.a}}` has no value"),
        ("[[request]]\n[[step]]", "3:1: a scenario has [[request]]s or [[step]]s"),
        ("[subscribe]\nurl = 'ws://SHOP/'\nkey = 'a.b'", "4:7: `a.b` is not a JSON pointer"),
    ] {
        rig.write("s.toml", &format!("url = 'http://SHOP'\n{text}"));
        refused(&rig, "run s.toml", &format!("s.toml:{reason}"));
    }
    refused(&rig, "run t.toml", "did you mean `s.toml`?");
}
