//! The `ringmill-indexer` command.

fn main() -> std::process::ExitCode {
    ringmill_indexer::cli::main()
}
