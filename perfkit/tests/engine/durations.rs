//! No duration that a user can give overflows a clock.

use std::time::Duration;

use perfkit::prelude::*;
use perfkit::{Endpoint, Result};

use crate::rig::run;

#[test]
fn the_longest_duration_is_refused_wherever_it_is_given() {
    let ran = run(async |t| {
        let (long, brief) = (Duration::MAX, || Profile::constant("10/s").window("100ms"));
        let nothing = async |_: &mut User| -> Result<()> { Ok(()) };
        let nowhere = Endpoint::new("http://127.0.0.1:1");
        let beating = Subscription::new(nowhere.ws("/"), 1).every(long, "beat");
        let refusals = [
            t.load(brief()).timeout(long).run(nothing).await,
            t.load(brief()).drain(long).run(nothing).await,
            t.load(brief()).abort_delay(long).run(nothing).await,
            t.load(brief().warmup(long)).run(nothing).await,
            t.load(brief().max_lateness(long)).run(nothing).await,
            t.load(Profile::constant("10/s").window(long)).run(nothing).await,
            t.load(Profile::users(1).think(long).window("100ms")).run(nothing).await,
            t.load(Capacity::search().probe(long)).run(nothing).await,
            t.load(brief()).plan(&Fanout::over_socket("{{id}}", beating)).map(drop),
            t.start(Server::new("/bin/true").ready_within(long)).await.map(drop),
        ];
        for (index, refusal) in refusals.iter().enumerate() {
            let is_refused =
                refusal.as_ref().is_err_and(|why| why.to_string().contains("than a year"));
            ensure!(is_refused, "case {index}: {refusal:?}");
        }
        let records_it = async move |user: &mut User| {
            user.record("for ever", long);
            Ok(())
        };
        t.load(brief()).timeout(Duration::from_secs(366 * 86_400)).run(records_it).await
    });
    ran.assert_passed();
}
