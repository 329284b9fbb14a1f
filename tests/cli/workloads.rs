//! Each key of a workload file, and the messages for files that are wrong.

use crate::sandbox::{Sandbox, assert_has};

pub const TWICE: &str = r#"source = "program.ptx"
kernel = "twice(int const*, int*, int)"
grid = 1
block = [32, 1]

[[arg]]
name = "in"
fill = { values = [1, -2, 30] }

[[arg]]
name = "out"
len = "in.len"

[[arg]]
name = "n"
value = "in.len"
"#;

pub const LOOKUP: &str = r#"source = "program.ptx"
kernel = "lookup"
grid = 1
block = 32

[[variable]]
name = "weights"
type = "f32"
fill = { each = "i + 1" }

[[arg]]
name = "table"
field = [
    { name = "scale", type = "i8", value = 2 },
    { name = "values", type = "f32", fill = { values = [1, 10, 100, 1000, 0.5] } },
    { name = "count", type = "i32", value = "values.len" },
]

[[arg]]
name = "out"
len = 5
"#;

const SAVE: &str = "run w.toml --strategy baseline --save-outputs saved";

fn doubled(sandbox: &Sandbox, workload: impl AsRef<[u8]>) -> Vec<i32> {
    sandbox.write("w.toml", workload).ok(SAVE);
    sandbox.array("saved/baseline/out.npy")
}

fn from_file(keys: &str) -> String {
    TWICE.replace("fill = { values = [1, -2, 30] }", keys)
}

#[test]
fn structs_and_module_variables_reach_the_kernel() {
    let sandbox = Sandbox::new();
    sandbox.write("w.toml", LOOKUP).ok(SAVE);
    assert_eq!(sandbox.array::<f32>("saved/baseline/out.npy"), [2.0, 40.0, 600.0, 8000.0, 1.0]);
    assert_eq!(sandbox.array::<i32>("saved/baseline/calls.npy"), [6], "an unlisted variable is an output too");
}

#[test]
fn a_forgotten_member_of_a_struct_is_noticed() {
    let workload = LOOKUP.replace(r#"{ name = "scale", type = "i8", value = 2 },"#, "");
    assert_has(
        Sandbox::new().write("w.toml", workload).refusal(SAVE),
        "fields of 16 bytes, but the kernel's struct has 24",
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = format!("\u{feff}{}", TWICE.replace('\n', "\r\n"));
    assert_eq!(doubled(&Sandbox::new(), &text), [2, -4, 60]);
    assert_eq!(
        doubled(&Sandbox::new(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        [2, -4, 60]
    );
}

#[test]
fn inputs_come_from_npy_and_csv_files() {
    let sandbox = Sandbox::new();
    sandbox.write_array("a.npy", vec![4i32, 5]);
    assert_eq!(doubled(&sandbox, from_file("file = 'a.npy'")), [8, 10]);
    sandbox.write("a.csv", "name,size\nx,7\ny,8\n");
    assert_eq!(doubled(&sandbox, from_file("file = 'a.csv'\ncolumn = 'size'")), [14, 16]);
}

#[test]
fn numpys_default_integers_are_converted_only_when_asked() {
    let sandbox = Sandbox::new();
    sandbox.write_array("a.npy", vec![4i64, 5]);
    assert_has(
        sandbox.write("w.toml", from_file("file = 'a.npy'")).refusal(SAVE),
        "holds i64, but the kernel reads i32",
    );
    assert_eq!(doubled(&sandbox, from_file("file = 'a.npy'\ntype = 'i32'")), [8, 10]);
    sandbox.write_array("a.npy", vec![4i64, 1 << 40]);
    assert_has(sandbox.refusal(SAVE), "element 1: 1099511627776 does not fit the type i32");
}

#[test]
fn generated_values_can_be_mapped_sorted_and_summed() {
    let sandbox = Sandbox::new();
    assert_eq!(
        doubled(&sandbox, from_file("fill = { values = [3, 1, 2] }\nmap = '10 * x + i'\nthen = 'sort'")),
        [22, 44, 60]
    );
    assert_eq!(doubled(&sandbox, from_file("fill = { values = [3, 1] }\nlen = 4\nthen = 'offsets'")), [0, 6, 8, 14]);
}

#[test]
fn set_up_and_steps_run_in_order() {
    let workload = r#"source = "program.ptx"
kernel = "count_down<int, 3>"
grid = 1
block = 4
buffer = [{ name = "start", type = "i32", fill = { values = [0, 1, 2, 10] } }, { name = "result", type = "i32", len = 4 }]
arg = [{ name = "values", len = 4 }, { name = "again", len = 1 }]

[[setup]]
launch = "twice_by_adding"
args = ["start", "values", "2 + 2"]

[[step]]
while = "again[0]"
steps = [{ fill = "again" }, { launch = "count_down" }]

[[step]]
times = 2
steps = [{ launch = "twice_by_adding", args = ["values", "values", 4] }]

[[step]]
copy = "values"
to = "result"
"#;
    let sandbox = Sandbox::new();
    sandbox.write("w.toml", workload).ok(SAVE);
    assert_eq!(sandbox.array::<i32>("saved/baseline/result.npy"), [0, 8, 4, 8]);
}

#[test]
fn a_users_variants_are_checked_like_rewrites() {
    let variants = r#"
[[variant]]
name = "added"
kernel = "twice_by_adding"

[[variant]]
name = "staged"
buffer = [{ name = "spare", type = "i32", len = "in.len" }]
step = [{ copy = "in", to = "spare" }, { launch = "twice_by_adding", args = ["spare", "out", "n"] }]

[[variant]]
name = "short"
block = 2
"#;
    let output =
        Sandbox::new().write("w.toml", format!("{TWICE}{variants}")).run("run w.toml --strategy baseline --json");
    let rows: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!([1, 2, 3].map(|at| rows[at]["status"].as_str().unwrap()), ["ok", "ok", "mismatch"]);
    assert_eq!(rows[3]["reason"], "in `out`, 1 of 3 elements differ; [2] is 0, not 60");
    assert!(rows[3]["speedup"].is_null());
    assert_eq!(output.status, 1);
}

#[test]
fn mistakes_are_shown_on_their_line() {
    let mistakes = [
        ("block =", "blcok ="),
        ("twice(int const*, int*, int)", "twice"),
        ("twice(int const*, int*, int)", "lokup"),
        ("twice(int const*, int*, int)", "count_down<float, 3>"),
        ("twice(int const*, int*, int)", "lookup"),
        ("program.ptx", "missing.ptx"),
        ("grid = 1", "grid = 'ceil(m / 32'"),
        ("grid = 1", "grid = 'seeds'"),
        ("grid = 1", "grid = 1\nversion = 2"),
        ("grid = 1", "grid = 'a'\nparams = { a = 'b', b = 'a + 1' }"),
        ("values = [1, -2, 30]", "lognormall = [1, 2]"),
        ("values = [1, -2, 30]", "uniform = [0, 9]"),
        ("values = [1, -2, 30] }", "each = 1 }\nlen = 1e15"),
        ("value = \"in.len\"", "value = 3\ntype = 'f32'"),
        ("value = \"in.len\"", "len = 3"),
        ("name = \"out\"", "name = \"in\""),
    ];
    let sandbox = Sandbox::new();
    let message = |(right, wrong)| {
        let text = sandbox.write("w.toml", TWICE.replace(right, wrong)).refusal("run w.toml");
        text.replace("No such file or directory (os error 2)", "...")
            .replace("The system cannot find the file specified. (os error 2)", "...")
    };
    insta::assert_snapshot!(mistakes.map(message).join("\n"));
}

#[test]
fn an_impossible_launch_is_bad_input() {
    let sandbox = Sandbox::new();
    assert_has(
        sandbox.write("w.toml", TWICE.replace("[32, 1]", "[64, 32]")).refusal("run w.toml"),
        "at most 1024 threads",
    );
}
