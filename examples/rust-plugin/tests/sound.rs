#[test]
fn it_rewrites_random_kernels_and_keeps_their_outputs() {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_guard"));
    let output = command.args(["check", "--strategy", "guard", "--kernels", "30"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let rewritten = report.lines().find_map(|line| line.strip_prefix("guard")?.split_whitespace().nth(1));
    assert!(output.status.success() && rewritten.is_some_and(|count| count != "0"), "{report}");
}
