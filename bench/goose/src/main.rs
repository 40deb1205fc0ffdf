//! The benchmarks' loads for Goose. Its own flags say which, where, how many and for how long.

use std::sync::atomic::{AtomicUsize, Ordering};

use goose::prelude::*;

async fn get(user: &mut GooseUser) -> TransactionResult {
    user.get("/").await?;
    Ok(())
}

async fn names(user: &mut GooseUser) -> TransactionResult {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    user.get(&format!("/items/{}", TURN.fetch_add(1, Ordering::Relaxed) % 200)).await?;
    Ok(())
}

async fn flow(user: &mut GooseUser) -> TransactionResult {
    let login = user.post("/login", "").await?.response.map_err(TransactionError::from)?;
    let token = login.text().await.map_err(TransactionError::from)?;
    for (method, path) in [(GooseMethod::Get, "/private/cart"), (GooseMethod::Post, "/private/pay")]
    {
        let builder = user.get_request_builder(&method, path)?.bearer_auth(&token);
        let request = GooseRequest::builder().method(method).path(path);
        user.request(request.set_request_builder(builder).build()).await?;
    }
    Ok(())
}

// The generator has one core, on which tokio's single-threaded scheduler costs the least.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), GooseError> {
    let metrics = GooseAttack::initialize()?
        .register_scenario(scenario!("get").register_transaction(transaction!(get)))
        .register_scenario(scenario!("names").register_transaction(transaction!(names)))
        .register_scenario(scenario!("flow").register_transaction(transaction!(flow)))
        .execute()
        .await?;
    // Goose exits with 0 whatever the answers were.
    if metrics.requests.values().any(|request| request.fail_count > 0) {
        std::process::exit(1);
    }
    Ok(())
}
