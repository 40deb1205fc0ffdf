//! A flow: each user logs in once, and then looks at their own cart.

use perfkit::prelude::*;
use serde_json::Value;

#[derive(Default)]
struct LoggedIn(bool);

async fn login_flow(t: &Test) -> Result<()> {
    let shop = Server::new(env!("CARGO_BIN_EXE_shop")).env("PORT", "{port}").ready_at("/readyz");
    let shop = t.start(shop).await?;
    let log_in = shop.post("/login").body(r#"{"name":"user{{user}}"}"#);
    let users = Profile::ramp_users(0, 20, "1s").then(Profile::users(20).window("2s"));
    t.load(users.think("50ms"))
        .named("visit")
        .require("p95<500ms for GET /cart")
        .run(async move |user: &mut User| {
            if !user.state::<LoggedIn>().0 {
                user.send(&log_in).await?;
                user.state::<LoggedIn>().0 = true;
            }
            let cart: Value = user.send(shop.get("/cart")).await?.json()?;
            ensure!(cart["owner"] == format!("user{}", user.index()), "it is someone else's cart");
            Ok(())
        })
        .await
}

perfkit::main!(login_flow);
