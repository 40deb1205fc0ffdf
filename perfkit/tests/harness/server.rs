//! A server with a child that leaves its process group, as a daemon would.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use axum::Router;
use axum::routing::get;

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let setting = |name| std::env::var(name).unwrap_or_default();
    println!("starting with key {} and \x1b[31mcolour", setting("API_KEY"));
    if setting("GREETING") == "refuse" {
        eprintln!("cannot read my configuration");
        return ExitCode::from(7);
    }
    let mut stray = Command::new("sleep").arg("120").process_group(0).spawn().unwrap();
    std::thread::spawn(move || stray.wait());
    let die = async || -> () {
        eprintln!("out of cheese");
        std::process::exit(3)
    };
    let app = Router::new().route("/die", get(die)).fallback(async move || setting("GREETING"));
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{}", setting("PORT"))).await;
    axum::serve(listener.unwrap(), app).await.unwrap();
    ExitCode::SUCCESS
}
