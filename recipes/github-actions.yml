# For .github/workflows/. Runs the perf tests, keeps the report, and fails on a missed target or
# on a regression against the baseline `main`.
#
# Make the baseline from three or more runs on the same kind of runner, and commit perf-baselines/:
#
#     perfkit baseline main RUN1,RUN2,RUN3
name: perf
on: pull_request
permissions:
  contents: read

env:
  PERF_OUT: ${{ github.workspace }}/perf-run

jobs:
  perf:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install perfkit
        # The repository variable PERFKIT_GIT holds the URL of perfkit's repository.
        run: cargo install --locked --git "$PERFKIT_GIT" perfkit-cli
        env:
          PERFKIT_GIT: ${{ vars.PERFKIT_GIT }}
      - name: Measure
        run: cargo test --features perf --test perf
      - name: Gate on the baseline
        # Exit codes: 1 regressed, 2 no baseline, 3 too noisy to tell. None of them is a pass.
        run: perfkit compare main "$PERF_OUT" --markdown --html "$PERF_OUT/comparison.html" >>"$GITHUB_STEP_SUMMARY"
      - name: Summarise
        if: always()
        run: cat "$PERF_OUT/summary.md" >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: perf-report
          path: ${{ env.PERF_OUT }}
