task: >
  Compare the cargo bike makers in the source files by revenue and employees, and write the
  comparison to market_report.md as a table of at least six companies. Name the source file of
  each figure, and write "unknown" where no file gives one.
scope: Only the source files. No estimates.
output: market:Report
checks: market:is_sourced
must_run: write_file
kind: market_report
