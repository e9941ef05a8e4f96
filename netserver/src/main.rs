//! The `ringmill` command.

fn main() -> std::process::ExitCode {
    ringmill::cli::main()
}
