//! Lakelet's command line, with the format `arrow` beside its own.

use lakelet_arrow as _;

fn main() -> std::process::ExitCode {
    lakelet::cli::main()
}
