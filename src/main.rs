//! The `reconverge` command, with the built-in strategies.

fn main() -> std::process::ExitCode {
    reconverge::main(reconverge::strategies::registry())
}
