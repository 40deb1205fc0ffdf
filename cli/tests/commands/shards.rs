use std::process::{Command, Stdio};
use std::time::SystemTime;

#[test]
fn shards_of_a_slurm_step_merge_into_a_pass_and_one_fewer_is_invalid() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(async || "ok")).into_future());
    let dir = tempfile::tempdir().unwrap();
    let perfkit = |words: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_perfkit"));
        command.current_dir(&dir).args(words.split_whitespace()).stdout(Stdio::null());
        command
    };
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 4;
    let run = format!(
        "run {url} --rate 50/s --duration 1s --threshold count>=50 \
         --shard slurm --start-at {start} --out {{shard}}"
    );
    let task = |index| {
        perfkit(&run).env("SLURM_PROCID", index).env("SLURM_STEP_NUM_TASKS", "2").spawn().unwrap()
    };
    for mut task in ["0", "1"].map(task) {
        assert!(task.wait().unwrap().success());
    }
    let code = |words| perfkit(words).status().unwrap().code();
    assert_eq!(code("merge 0 1 --out whole"), Some(0));
    assert_eq!(code("merge 1 --out part"), Some(3));
    assert_eq!(code("merge 0 1 --out whole"), Some(2));
    assert_eq!(code("merge whole --out again"), Some(2));
}
