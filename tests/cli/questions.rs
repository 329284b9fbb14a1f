//! Common questions about divergence, and their right answers.

use crate::sandbox::{Sandbox, assert_has, assert_near, tagged_line};
use serde_json::Value;

/// Writes `q.toml` for a kernel of questions.cu, with enough threads to fill one SM.
fn ask(kernel: &str, fill: &str, k: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    let workload = format!(
        "source = 'questions.ptx'\nkernel = '{kernel}'\ngrid = 'n / threads'\nblock = 'threads'\nsms = 1\n\
         params = {{ n = 8192, threads = 256, size = 'n', k = {k} }}\n\
         [[arg]]\nname = 'in'\ntype = 'u32'\nlen = 'size'\nfill = {{ {fill} }}\n\
         [[arg]]\nname = 'out'\ntype = 'u32'\nlen = 'n'\n\
         [[arg]]\nname = 'k'\nvalue = 'k'\n"
    );
    sandbox.write("q.toml", workload);
    sandbox
}

fn line(tag: &str) -> usize {
    tagged_line("questions.cu", tag)
}

fn counts_at<'a>(profile: &'a Value, tag: &str) -> &'a Value {
    profile["lines"].as_array().unwrap().iter().find(|counts| counts["line"] == line(tag)).unwrap()
}

const ONE_WARP: &str = "profile q.toml --set n=32 --set threads=32";

#[test]
fn k_equal_paths_cost_k_times_as_much_unless_each_warp_agrees() {
    let issued = |profile: &Value| profile["warp_instructions"].as_f64().unwrap();
    let one = ask("paths", "each = 'i'", 1).json("profile q.toml");
    for k in [2, 8, 32] {
        let (profile, k) = (ask("paths", "each = 'i'", k).json("profile q.toml"), f64::from(k));
        assert_near(&(issued(&profile) / issued(&one) / k).into(), 1.0, 0.08);
        assert_near(&profile["efficiency"], 1.0 / k, 0.08 / k);
    }
    let agreeing = ask("paths", "each = 'i >> 5'", 8).json("profile q.toml");
    assert_near(&agreeing["efficiency"], 1.0, 0.03);
    assert_eq!(agreeing["sites"], Value::Array(vec![]));
}

#[test]
fn an_if_with_no_else_is_divergence() {
    let profile = ask("lone_if", "each = 'i % 32'", 10).json("profile q.toml");
    assert_eq!(profile["sites"][0]["line"], line("lone_if"));
    assert_near(&profile["sites"][0]["efficiency"], 10.0 / 32.0, 0.001);
    assert_has(&profile["sites"][0]["source"], "if (in[ID] < k)");
}

#[test]
fn a_warp_loops_as_long_as_its_longest_lane() {
    let third_warp = ask("trips", "each = '64 + i + 5'", 0).json(ONE_WARP);
    assert_eq!(counts_at(&third_warp, "trips")["runs"], 100);
    let full_trips_then_fewer_lanes = (69 * 32 + (1..32).sum::<i32>()) as f64 / 3200.0;
    assert_near(&third_warp["sites"][0]["efficiency"], full_trips_then_fewer_lanes, 0.005);

    let alternating = ask("trips", "values = [500, 800]", 0).json(ONE_WARP);
    assert_eq!(counts_at(&alternating, "trips")["runs"], 800);
    assert_near(&alternating["efficiency"], 0.81, 0.03);
    assert_eq!(alternating["sites"][0]["line"], line("trips"));
}

#[test]
fn no_regrouping_shortens_one_straggler() {
    let profile = ask("trips", "each = '1 + 1000000 * max(0, 1 - i)'", 0).json("profile q.toml");
    assert_near(&profile["efficiency"], 1.0 / 32.0, 0.003);
    assert_has(&profile["advice"], "no regrouping shortens that one thread");
}

#[test]
fn one_heavy_branch_ranks_first_among_uniform_ones() {
    let profile = ask("one_among_many", "each = 'i % 2'", 24).json("profile q.toml");
    assert_near(&profile["branch_efficiency"], 0.96, 0.005);
    assert_eq!(profile["sites"][0]["line"], line("one_among_many"));
}

#[test]
fn compaction_is_advised_only_for_scattered_returns() {
    let scattered = ask("early_return", "bernoulli = 0.5", 1).json("profile q.toml");
    assert_near(&scattered["efficiency"], 0.5, 0.04);
    assert_has(
        &scattered["advice"],
        &format!("questions.cu:{}: few lanes enter this branch; try `compact`", line("early_return")),
    );

    let in_one_run = ask("early_return", "each = 'floor(2 * i / n)'", 1).json("profile q.toml");
    assert_near(&in_one_run["efficiency"], 1.0, 0.04);
    assert!(!in_one_run["advice"].to_string().contains("compact"));
}

#[test]
fn a_memory_bound_kernel_is_left_alone() {
    let (sandbox, size) = (ask("cheap_branch", "uniform = [0, 2]", 65536), "--set n=65536 --set size=8*n");
    assert_has(&sandbox.json(&format!("profile q.toml {size}"))["advice"], "leave the kernel alone");
    let rows = sandbox.json(&format!("run q.toml --strategy sort {size}"));
    assert!(rows[1]["speedup"].as_f64().unwrap() < 1.0, "{rows}");
    assert!(rows[1]["sectors_per_request"].as_f64() > rows[0]["sectors_per_request"].as_f64(), "{rows}");
}

#[test]
fn a_memory_bound_loop_still_gets_a_strategy_and_the_command_that_tries_it() {
    let printed = Sandbox::new().ok("profile edit_distance");
    assert!(!printed.contains("leave the kernel alone"), "{printed}");
    assert_has(printed, "reconverge run edit_distance --strategy auto");
}

#[test]
fn a_slowdown_is_reported_although_efficiency_rose() {
    let rows =
        ask("much_state", "uniform = [0, 4]", 1).json("run q.toml --strategy compact:scope=block --set size=n+24");
    assert!(rows[1]["efficiency"].as_f64() > rows[0]["efficiency"].as_f64(), "{rows}");
    assert!(rows[1]["speedup"].as_f64().unwrap() < 1.0, "{rows}");
}

/// Every other test here shows that the module's other kernels are unaffected.
#[test]
fn an_instruction_that_the_model_lacks_is_named_with_its_line() {
    let message = ask("textured", "each = 0", 0).refusal("run q.toml");
    assert_has(&message, &format!("questions.cu:{}", line("textured")));
    assert_has(&message, "`tex.1d");
}

#[test]
fn the_profile_says_what_the_compiler_did() {
    let parity = ask("parity", "each = 0", 0).json("profile q.toml");
    assert_eq!(parity["sites"], Value::Array(vec![]));
    assert_has(&parity["notes"], &format!("questions.cu:{}: no branch here", line("parity")));

    let notes = |kernel| ask(kernel, "uniform = [0, 50]", 0).json("profile q.toml")["notes"].to_string();
    assert_has(notes("unrolled"), &format!("questions.cu:{}: the compiler unrolled", line("unrolled")));
    assert!(!notes("trips").contains("unrolled"));
}

#[test]
fn inlined_code_is_charged_to_the_users_own_lines() {
    let profile = ask("inlined", "each = 'i % 32'", 10).json("profile q.toml");
    assert_eq!(profile["sites"][0]["line"], line("helper"));
    assert_eq!(counts_at(&profile, "calls_the_toolkit")["requests"], 8192 / 32);
}

#[test]
fn a_branch_that_ptxas_predicates_is_charged_to_its_line() {
    let profile = Sandbox::new().json("profile reduce");
    assert_has(&profile["sites"][0]["source"], "if (tid % (2 * s) == 0)");
    assert!(profile["sites"][0]["lost"].as_f64().unwrap() > 0.1);
}

#[test]
fn a_race_is_named_with_both_lines_and_no_strategy_is_blamed() {
    let sandbox = ask("racy_sum", "uniform = [0, 1000]", 0);
    let (profile, rows) = (sandbox.json("profile q.toml"), sandbox.json("run q.toml"));
    for tag in ["race_read", "race_write"] {
        assert_has(&profile["races"], &format!("questions.cu:{}", line(tag)));
        assert_has(&rows[0]["reason"], &format!("questions.cu:{}", line(tag)));
    }
    assert!(rows.as_array().unwrap().iter().all(|row| row["status"] == "unverified" || row["status"] == "declined"));
}

#[test]
fn appended_results_are_unverified_until_their_rule_is_set() {
    let sandbox = ask("append", "uniform = [0, 10]", 2);
    let rows = sandbox.json("run q.toml");
    assert_has(
        &rows[0]["reason"],
        "`out` depends on the order in which threads run: give it compare = { unordered = 1 }",
    );
    for row in rows.as_array().unwrap().iter().filter(|row| row["status"] != "declined") {
        assert!(row["status"] == "unverified" && row["speedup"].is_null(), "{row}");
    }
    sandbox
        .write("q.toml", sandbox.read("q.toml").replace("name = 'out'", "name = 'out'\ncompare = { unordered = 1 }"));
    let rows = sandbox.json("run q.toml");
    assert!(rows.as_array().unwrap().iter().all(|row| row["status"] == "ok" || row["status"] == "declined"), "{rows}");
}

#[test]
fn too_few_items_show_as_unused_warps_and_sms() {
    let profile = ask("trips", "each = 10", 0).json(&format!("{ONE_WARP} --sms 132"));
    assert_has(&profile["notes"], "131 of the 132 SMs unused, which is not divergence");
    assert_eq!(profile["sites"], Value::Array(vec![]));
}

#[test]
fn bank_conflicts_follow_the_stride() {
    let conflicts =
        |stride| counts_at(&ask("banks", "each = 0", stride).json(ONE_WARP), "banks")["bank_conflicts"].clone();
    assert_eq!(conflicts(1), 0);
    assert_eq!(conflicts(32), 2 * 31);
}

#[test]
fn sectors_follow_alignment_and_stride() {
    let sectors = |stride| {
        let profile = ask("gather", "each = 0", stride).json(&format!("{ONE_WARP} --set size=2048"));
        counts_at(&profile, "gather")["sectors"].clone()
    };
    assert_eq!(sectors(1), 5);
    assert_eq!(sectors(32), 32);
}

#[test]
fn a_read_out_of_bounds_ends_with_status_1_and_its_place() {
    for command in ["run q.toml", "profile q.toml"] {
        let output = ask("past_the_end", "each = 0", 1).run(command);
        assert_eq!(output.status, 1);
        for part in [&format!("questions.cu:{}", line("past_the_end")), "`in`", "32768", "255"] {
            assert_has(&output.stderr, part);
        }
    }
}

#[test]
fn a_rare_branch_in_a_grid_stride_loop_is_advised_to_be_compacted() {
    assert_has(&Sandbox::new().json("profile exposure --set n=16384 --sms 1")["advice"], "try `compact`, which packs");
}
