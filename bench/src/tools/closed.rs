//! Each kind of closed-loop work, as each tool is told to do it.

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::{Launch, Tool, k6};
use crate::rig::Rig;
use crate::servers::{Server, nginx};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Work {
    Get,
    Https,
    Post,
    Large,
    Names,
    Flow,
    Data,
    Crowd,
    Dpop,
    /// An empty closure.
    Nothing,
}

impl Work {
    pub fn connections(self) -> u32 {
        if self == Self::Crowd { 10_000 } else { 64 }
    }

    pub fn path(self) -> &'static str {
        match self {
            Self::Post => "/post",
            Self::Large => "/large",
            Self::Dpop => "/proof",
            _ => "/",
        }
    }
}

/// JSON of 1 KiB, give or take the length of the id.
fn post_body(id: &str) -> String {
    format!(r#"{{"id":"{id}","text":"{}"}}"#, "x".repeat(990))
}

/// Formatting the head once and joining strings is quicker than `wrk.format` for each request.
fn wrk_post() -> String {
    let body = post_body("' .. n .. '");
    format!(
        r#"
local n, head = 1e12, nil
function init()
  local body = '{body}'
  head = wrk.format("POST", nil, {{ ["Content-Type"] = "application/json" }}, body):sub(1, -#body - 1)
end
function request() n = n + 1; return head .. '{body}' end
"#
    )
}

const WRK_NAMES: &str = r#"
local requests, n = {}, 0
function init()
  for item = 1, 200 do requests[item] = wrk.format("GET", "/items/" .. item - 1) end
end
function request() n = n % 200 + 1; return requests[n] end
"#;

const WRK_DATA: &str = r#"
local users, n, rest = {}, 0, nil
function init(args)
  for line in io.lines(args[1]) do users[#users + 1] = line:match("^user%d+") end
  rest = " HTTP/1.1\r\nHost: " .. wrk.headers["Host"] .. "\r\n\r\n"
end
function request() n = n % #users + 1; return "GET /row?user=" .. users[n] .. rest end
"#;

fn million_rows() -> Result<String> {
    let rows = (0..1_000_000).map(|row| format!("user{row},{row}@example.com\n"));
    Ok(std::iter::once("user,mail\n".to_owned()).chain(rows).collect())
}

impl Launch {
    /// Users who each do this work in a loop.
    pub fn closed(rig: &Rig, tool: Tool, work: Work, nginx: &Server, seconds: u64) -> Result<Self> {
        let base = nginx.url(if work == Work::Https { "https" } else { "http" }, "");
        let (url, users) = (format!("{base}{}", work.path()), work.connections());
        let name = format!("{work:?}").to_lowercase();
        let mut launch = Self::new(rig, tool)?;
        launch = match (tool, work) {
            (Tool::Perfkit, _) => {
                launch.words(format!("{url} --users {users} --duration {seconds}s"))
            }
            (Tool::Api | Tool::TwoThreads, _) => {
                launch.words(format!("{name} {seconds} --url {base}"))
            }
            (Tool::Wrk, _) => launch.words(format!("-c {users} -d {seconds}s {url}")),
            (Tool::Goose, Work::Get | Work::Names | Work::Flow) => launch.words(format!(
                "--host {base} --scenarios {name} --users {users} --increase-rate 10000 \
                 --run-time {seconds}s"
            )),
            (Tool::K6, Work::Get) => k6::closed(launch, &url, users, seconds),
            (Tool::Oha, Work::Get | Work::Large) => {
                launch.words(format!("-c {users} -z {seconds}s -w {url}"))
            }
            _ => bail!("{} has no script for `{name}`", tool.name()),
        };
        match (tool, work) {
            (_, Work::Https) => _ = launch.command.env("SSL_CERT_FILE", nginx::certificate(rig)?),
            (Tool::Wrk, Work::Post) => launch = launch.words("-s").script("post.lua", wrk_post()),
            (Tool::Wrk, Work::Names) => {
                launch = launch.words("-s").script("names.lua", WRK_NAMES.into())
            }
            (_, Work::Post) => {
                launch = launch.words(format!("-X POST --body {}", post_body("{{id}}")))
            }
            (_, Work::Data) => {
                launch = match tool {
                    Tool::Wrk => launch.words("-s").script("data.lua", WRK_DATA.into()).words("--"),
                    _ => launch.words("--data"),
                };
                launch.command.arg(rig.file("users.csv", million_rows)?);
            }
            _ => {}
        }
        Ok(launch)
    }
}
