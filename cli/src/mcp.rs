//! Stored runs for assistants, over the Model Context Protocol. Nothing here writes, and a run is
//! only ever asked for by name.

use clap::Args;
use perfkit_report::Error;
use perfkit_report::compare::{Criteria, Tolerance};
use perfkit_report::store::History;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};
use serde::{Deserialize, Serialize};

use crate::history::{Places, names};

#[derive(Args)]
pub struct Mcp {
    #[command(flatten)]
    places: Places,
}

impl Mcp {
    pub fn run(self) -> anyhow::Result<u8> {
        let tools = Tools(History { by_path: false, ..self.places.history() });
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            tools.serve(rmcp::transport::stdio()).await?.waiting().await?;
            Ok(0)
        })
    }
}

struct Tools(History);

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListRuns {
    /// Only runs whose id, or the name of one of whose tests, contains this.
    filter: Option<String>,
    /// The most runs to list. The default is 20.
    limit: Option<usize>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetRun {
    /// A run's id, `latest`, or a baseline's name.
    run: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct CompareRuns {
    /// The old code's run id or baseline name, or several apart by commas. The default is the last
    /// complete, fault-free run with the same plan.
    before: Option<String>,
    /// The new code's run, or several. The default is `latest`.
    after: Option<String>,
    /// How much worse a figure may get. The default is `10%`; `10%,1ms` also lets any time grow by 1 ms.
    tolerance: Option<String>,
    /// Figures that gate in place of the default ones, such as `p95` or `mean for GET /cart`.
    /// Those that rules name always do.
    #[serde(default)]
    gates: Vec<String>,
}

impl CompareRuns {
    fn criteria(&self) -> Result<Criteria, Error> {
        Ok(Criteria {
            tolerance: self.tolerance.as_deref().map_or(Ok(Tolerance::default()), str::parse)?,
            gates: self.gates.iter().map(|name| name.parse()).collect::<Result<_, _>>()?,
        })
    }
}

fn answer(outcome: Result<impl Serialize, Error>) -> Result<String, String> {
    let value = outcome.map_err(|error| error.to_string())?;
    serde_json::to_string(&value).map_err(|error| error.to_string())
}

#[tool_router]
impl Tools {
    /// Lists stored load-test runs, newest first, with their verdicts and headline figures.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn list_runs(&self, Parameters(ask): Parameters<ListRuns>) -> Result<String, String> {
        answer(Ok(self.0.list(ask.filter.as_deref().unwrap_or(""), ask.limit.unwrap_or(20))))
    }

    /// Gives one run in full: each test's verdict and reasons, rules, figures, plan and set-up.
    /// Times are in milliseconds. Messages may quote the server that was tested.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn get_run(&self, Parameters(ask): Parameters<GetRun>) -> Result<String, String> {
        answer(self.0.snapshots(&[ask.run]).map(|mut runs| runs.pop().map(|run| run.result)))
    }

    /// Compares runs. Each figure is regressed, improved, no-change or too-noisy; a regression
    /// exceeds both the tolerance and the noise.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn compare_runs(&self, Parameters(ask): Parameters<CompareRuns>) -> Result<String, String> {
        let (before, after) = (names(ask.before.as_deref()), names(ask.after.as_deref()));
        answer(ask.criteria().and_then(|criteria| self.0.compare(&before, &after, criteria)))
    }
}

#[tool_handler(name = "perfkit")]
impl ServerHandler for Tools {}
