//! Each strategy on a kernel small enough to read, before and after, and on kernels that it must decline.

use reconverge_model::Model;
use reconverge_plan::{
    Arg, Arrays, Backend, Bench, Buffer, Element, Expr, Failure, Launch, Machine, Number, Plan, Profile, Rewritten,
    Role, RunError, Schedule,
};
use std::sync::Arc;

/// Not a multiple of the block's size.
const ITEMS: u32 = 1000;

/// `k(in, out, n)`: the code gets `x = in[i]` and `y = i`, and `y` goes to `out[i]`, whose address is in `at`.
fn plan(code: &str) -> Plan {
    let text = format!(
        ".version 8.0 .target sm_80 .address_size 64 .entry k(.param .u64 in, .param .u64 out, .param .u32 n) {{
        .reg .b32 i, j, t, x, y; .reg .b64 from, at; .reg .pred p; .shared .b32 cell[128];
        mov.u32 i, %ctaid.x; mov.u32 j, %ntid.x; mov.u32 t, %tid.x; mad.lo.u32 i, i, j, t;
        ld.param.u32 t, [n]; setp.ge.u32 p, i, t; @p ret;
        ld.param.u64 from, [in]; mad.wide.u32 from, i, 4, from; ld.global.u32 x, [from];
        ld.param.u64 at, [out]; mad.wide.u32 at, i, 4, at; mov.u32 y, i;
        {code}
        done: st.global.u32 [at], y; ret; }}"
    );
    let buffer = |name: &str, role| Buffer::new(name, Element::U32, ITEMS, role);
    let args = vec![Arg::Buffer("in".into()), Arg::Buffer("out".into()), Arg::u32(ITEMS)];
    Plan {
        module: reconverge_ptx::parse(&text, "k.ptx").unwrap(),
        kernel: "k".into(),
        params: Default::default(),
        buffers: vec![buffer("in", Role::Input), buffer("out", Role::Output)],
        setup: Vec::new(),
        steps: vec![Launch::linear("k", Expr::from(ITEMS).div_ceil(128u32), 128u32, args).into()],
    }
}

struct Inputs(Arrays);

impl Inputs {
    fn new(value: impl Fn(u32) -> u32) -> Inputs {
        Inputs([("in".into(), Vec::from_iter((0..ITEMS).map(value)).into())].into())
    }

    /// From 0 to 63, in no order.
    fn mixed() -> Inputs {
        Inputs::new(|i| (i * i).wrapping_mul(2_654_435_761) >> 26)
    }

    fn run(&self, plan: &Plan) -> Result<reconverge_plan::Run, RunError> {
        Model::new(Machine::h100().with_sms(1)).run(plan, &self.0, Schedule::Usual)
    }
}

impl Bench for Inputs {
    fn profile(&self, plan: &Plan) -> Result<Arc<Profile>, RunError> {
        Ok(Arc::new(self.run(plan)?.profile.unwrap()))
    }

    fn confirm(&self, plans: &[&Plan]) -> Vec<Result<f64, String>> {
        plans.iter().map(|plan| Ok(self.profile(plan).unwrap().time_ms)).collect()
    }

    fn measures(&self) -> bool {
        false
    }
}

fn apply(spec: &str, plan: &Plan) -> Result<Rewritten, Failure> {
    let registry = reconverge_strategies::registry();
    registry.apply(&registry.parse(spec).unwrap(), plan, &Machine::h100(), &Inputs::mixed())
}

/// On the profiled input, and on inputs that would overflow any queue sized for that.
fn assert_same_outputs(rewritten: &Plan, original: &Plan) {
    for inputs in [Inputs::mixed(), Inputs::new(|_| 1), Inputs::new(|_| 63), Inputs::new(|i| i % 7)] {
        assert_eq!(
            inputs.run(rewritten).unwrap().outputs,
            inputs.run(original).unwrap().outputs,
            "{}",
            rewritten.kernel
        );
    }
}

/// The notes and the code of a rewrite that keeps the outputs.
fn checked(spec: &str, code: &str) -> String {
    let Rewritten { plan: rewritten, notes } = apply(spec, &plan(code)).unwrap();
    assert_same_outputs(&rewritten, &plan(code));
    format!("{}\n\n{}", notes.join("\n"), rewritten.module.without_lines())
}

const RARE: &str = "setp.ge.u32 p, x, 6; @p bra done;
    mov.u32 j, 0; heavy: mad.lo.u32 y, y, 31, x; add.u32 j, j, 1; setp.lt.u32 p, j, 50; @p bra heavy;";
const UNEVEN: &str = "mov.u32 j, 0;
    again: mad.lo.u32 y, y, 31, j; add.u32 j, j, 1; setp.lt.u32 p, j, x; @p bra again;";
const NESTED: &str = "mov.u32 j, 0; outer: add.u32 y, y, j;
    inner: mad.lo.u32 y, y, 1664525, x; setp.gt.u32 p, y, 0x20000000; @p bra inner;
    add.u32 j, j, 1; setp.lt.u32 p, j, 9; @p bra outer;";
const RARE_IN_LOOP: &str = "mov.u32 j, 0; again: mad.lo.u32 y, y, 1664525, x;
    setp.gt.u32 p, y, 0x20000000; @p bra next;
    rem.u32 t, y, 1001; add.u32 t, t, 7; div.u32 t, y, t; rem.u32 y, y, t; add.u32 y, y, i;
    next: add.u32 j, j, 1; setp.lt.u32 p, j, 20; @p bra again;";
const ROW: &str = "mov.u32 j, 0; ld.param.u64 from, [in];
    again: ld.global.u32 t, [from]; mad.lo.u32 y, y, 31, t; add.u64 from, from, 4;
    add.u32 j, j, 1; setp.lt.u32 p, j, x; @p bra again;";
const TWINS: &str = "setp.lt.u32 p, x, 32; @p bra other;
    add.u32 t, x, 3; div.u32 t, y, t; ld.global.u32 j, [from]; mad.lo.u32 y, t, 5, j; bra done;
    other: add.u32 t, y, 9; div.u32 t, x, t; mad.lo.u32 y, t, 7, i;";

#[test]
fn before_and_after() {
    let cases = [
        ("compact", RARE),
        ("compact:scope=block", RARE_IN_LOOP),
        ("wavefront", RARE),
        ("sort", UNEVEN),
        ("sort:scope=tile", RARE),
        ("sort:scope=block", UNEVEN),
        ("queue:burst=1", UNEVEN),
        ("merge-loops:burst=1", NESTED),
        ("delay:burst=1", RARE_IN_LOOP),
        ("spread", ROW),
        ("meld", TWINS),
        ("predicate", TWINS),
        ("predicate+branch", TWINS),
    ];
    for (spec, code) in cases {
        insta::assert_snapshot!(spec.replace([':', '=', '+'], "_"), checked(spec, code), code);
    }
}

#[test]
fn a_loop_with_two_ways_in_is_guarded_and_strategies_make_none() {
    let two_ways_in = "mov.u32 j, 0; setp.lt.u32 p, x, 9; @p bra second;
        first: add.u32 y, y, 1; and.b32 t, y, 3; setp.ne.u32 p, t, 0; @p bra first;
        second: add.u32 j, j, 1; setp.lt.u32 p, j, 3; @p bra first;";
    let code = format!("{two_ways_in} {TWINS}");
    assert!(checked("predicate", &code).contains("nanosleep"));
    let (registry, wide) = (reconverge_strategies::registry(), Machine { warp_width: 64, ..Machine::h100() });
    let rewritten = registry.apply(&registry.parse("predicate").unwrap(), &plan(&code), &wide, &Inputs::mixed());
    assert!(Model::new(wide).run(&rewritten.unwrap().plan, &Inputs::mixed().0, Schedule::Usual).is_ok());

    let counted_in_an_open_loop = "outer: mov.u32 j, 0;
        inner: mad.lo.u32 y, y, 1664525, x; rem.u32 t, y, 77; st.global.u32 [at], t;
        setp.lt.u32 p, y, 0x100000; @p bra done; add.u32 j, j, 1; setp.lt.u32 p, j, x; @p bra inner;
        ld.global.u32 t, [from]; mad.lo.u32 y, y, 69069, t; add.u32 y, y, 1; setp.gt.u32 p, y, 0x60000000; @p bra outer;";
    let code = checked("sort:scope=block", counted_in_an_open_loop);
    assert!(!code.contains("nanosleep"), "{code}");
    assert!(!checked("compact:scope=block", RARE_IN_LOOP).contains("nanosleep"));
}

#[test]
fn strategies_compose_and_take_a_given_key() {
    assert!(checked("sort+queue", UNEVEN).contains("refilled"));
    assert!(checked("sort:key=in", UNEVEN).contains("sorted by `in`"));
}

#[test]
fn a_table_in_shared_memory_stays_there_and_what_differs_by_block_moves_to_global_memory() {
    let sharing = |value: &str| {
        let fill = format!(
            "mov.u32 t, %tid.x; mov.u32 j, cell; mad.lo.u32 j, t, 4, j; {value} st.shared.u32 [j], t; bar.sync 0;"
        );
        let mut plan = plan(&format!("mov.u32 j, cell; mad.lo.u32 j, x, 4, j; ld.shared.u32 y, [j]; {UNEVEN}"));
        let text = plan.module.without_lines().to_string().replacen(
            "\tmov.u32",
            &format!("{{ .reg .b32 t, j; {fill} }} mov.u32"),
            1,
        );
        plan.module = reconverge_ptx::parse(&text, "k.ptx").unwrap();
        let rewritten = apply("queue", &plan).unwrap();
        assert_same_outputs(&rewritten.plan, &plan);
        rewritten.notes.concat().contains("shared memory moves to global memory")
    };
    assert!(!sharing("mul.lo.u32 t, t, t;"));
    assert!(sharing("mov.u32 t, %ctaid.x;"));
}

#[test]
fn a_barrier_that_orders_global_memory_is_kept() {
    let mut plan = plan(&format!(
        "st.global.u32 [at], x; bar.sync 0; ld.param.u64 from, [out]; xor.b32 t, i, 64;
         mad.wide.u32 from, t, 4, from; ld.global.u32 x, [from]; bar.sync 0; {UNEVEN}"
    ));
    plan.replace_launches("k", |launch| vec![Launch::linear("k", 7u32, 128u32, launch.args).into()]);
    let always = plan.module.without_lines().to_string().replacen("setp.ge.u32", "setp.eq.u32", 1);
    plan.module = reconverge_ptx::parse(&always, "k.ptx").unwrap();
    let rewritten = apply("queue", &plan).unwrap();
    assert!(rewritten.notes[0].contains("cut into 2"), "{:?}", rewritten.notes);
    assert_same_outputs(&rewritten.plan, &plan);
}

#[test]
fn a_vote_after_the_loop_gets_a_launch_of_its_own() {
    let rewritten =
        checked("queue", &format!("{UNEVEN} setp.gt.s32 p, y, 0; bar.red.popc.u32 t, 0, p; add.u32 y, y, t;"));
    assert!(rewritten.starts_with("the kernel is cut into 2, with 8 bytes a thread between\n"), "{rewritten}");
}

#[test]
fn a_shared_address_from_before_the_loop_still_holds_after_it() {
    let code = format!(
        ".reg .b32 own; ld.global.u32 j, [from]; shr.u32 j, j, 8; mov.u32 t, %tid.x; add.u32 t, t, j;
         mov.u32 own, cell; mad.lo.u32 own, t, 4, own; bar.sync 0;
         {UNEVEN} bar.sync 0; st.shared.u32 [own], y; bar.sync 0; ld.shared.u32 y, [cell+8];"
    );
    assert!(checked("queue", &code).contains("shared memory moves to global memory"));
}

#[test]
fn compact_fills_the_warps_of_small_blocks() {
    let mut plan = plan("mad.lo.u32 y, y, 31, x;");
    plan.replace_launches("k", |launch| vec![Launch::linear("k", 84u32, 12u32, launch.args).into()]);
    let rewritten = apply("compact", &plan).unwrap();
    assert_eq!(rewritten.notes, ["blocks of 12 threads are packed into blocks of 256"]);
    assert_same_outputs(&rewritten.plan, &plan);
}

#[test]
fn a_large_block_bounds_the_registers_of_its_rewrite() {
    let mut plan = plan(TWINS);
    plan.replace_launches("k", |launch| vec![Launch::linear("k", 2u32, 512u32, launch.args).into()]);
    assert!(apply("predicate", &plan).unwrap().plan.module.to_string().contains(".maxntid 512, 1, 1"));
}

#[test]
fn two_uneven_loops_each_get_a_queue() {
    let second = UNEVEN.replace("again", "more").replace("j, x;", "j, t;");
    let code = format!("{UNEVEN} and.b32 t, y, 255; {second}");
    assert_eq!(checked("queue:ends=apart+queue", &code).matches("lanes are refilled").count(), 2);
}

#[test]
fn spread_keeps_the_order_of_trips_that_meet_in_memory() {
    let with = |store: &str| checked("spread", &ROW.replace("add.u64", &format!("{store} add.u64")));
    let in_order = with("ld.global.u32 i, [at]; mad.lo.u32 i, i, 7, t; st.global.u32 [at], i; add.u32 y, y, i;");
    let share = |text: &str| text.split(" out ").nth(1).and_then(|rest| rest[..2].parse::<u32>().ok()).unwrap();
    assert!(share(&in_order) < share(&with("")));
}

#[test]
fn what_cannot_be_kept_is_declined_with_its_line() {
    let lock = "spin: atom.global.cas.b32 t, [at], 0, 1; setp.ne.u32 p, t, 0; @p bra spin;";
    let cases = [
        (
            "queue",
            UNEVEN.replace("again:", "again: activemask.b32 t;"),
            "k.ptx:8: `activemask` ties the warp's lanes together",
        ),
        ("spread", UNEVEN.into(), "k.ptx:8: nearly all of a trip depends on the trip before"),
        (
            "spread",
            ROW.replace("add.u64", "setp.eq.u32 p, t, 9; @p bra done; add.u64"),
            "k.ptx:9: a trip may end this loop, so later ones cannot start before it",
        ),
        ("queue", format!("{lock} {UNEVEN}"), "k.ptx:7: this atomic may wait for another thread"),
        ("wavefront", format!("mov.u32 y, %smid; {RARE}"), "k.ptx:7: `%smid` depends on where the thread runs"),
        (
            "sort",
            format!("st.global.u32 [at], x; ld.global.u32 x, [at]; {UNEVEN}"),
            "k.ptx:7: the key would read what the thread may first write at k.ptx:7",
        ),
        (
            "sort",
            format!("atom.global.add.u32 x, [from], 1; {UNEVEN}"),
            "k.ptx:7: the key would need `atom`, which cannot run twice",
        ),
        ("sort", RARE_IN_LOOP.into(), "k.ptx:8: this branch goes another way from trip to trip, so no order suits it"),
        ("sort:key=recorded", UNEVEN.into(), "the kernel is launched once, so there is no earlier cost to sort by"),
        ("predicate:site=7", RARE.into(), "k.ptx:8: a loop cannot run under a guard"),
        ("meld:site=7", RARE.into(), "k.ptx:7: only one of its sides has code of its own"),
        ("merge-loops", UNEVEN.into(), "no uneven loop lies inside another"),
    ];
    for (spec, code, reason) in cases {
        let failure = apply(spec, &plan(&code)).unwrap_err();
        assert!(matches!(failure, Failure::Declined { .. }), "{spec}: {failure}");
        assert_eq!(failure.to_string(), reason, "{spec}");
    }
}

/// `k(in, out, n)` in `blocks` of 128 threads, with a grid-stride loop. A trip has `x = in[i]` and a rare, heavy branch
/// that changes `y`, and then runs `finish`. The thread's `sum` starts at 0.
fn striding(blocks: Expr, start: &str, finish: &str, end: &str) -> Plan {
    let text = format!(
        ".version 8.0 .target sm_80 .address_size 64 .entry k(.param .u64 in, .param .u64 out, .param .u32 bound) {{
        .reg .b32 i, j, n, t, x, y, own, sum, stride; .reg .b64 from, at; .reg .pred p; .shared .b32 pad[8], cell[128];
        mov.u32 i, %ctaid.x; mov.u32 j, %ntid.x; mov.u32 t, %tid.x; mad.lo.u32 i, i, j, t; mov.u32 own, i; mov.u32 sum, 0;
        mov.u32 t, %nctaid.x; mul.lo.u32 stride, t, j; ld.param.u32 n, [bound]; {start} setp.ge.u32 p, i, n; @p bra end;
        trip: ld.param.u64 from, [in]; mad.wide.u32 from, i, 4, from; ld.global.u32 x, [from]; mov.u32 y, i;
        {RARE}
        done: ld.param.u64 at, [out]; {finish} add.u32 i, i, stride; setp.lt.u32 p, i, n; @p bra trip;
        end: ld.param.u64 at, [out]; {end} ret; }}"
    );
    let mut plan = plan("");
    (plan.module, plan.params) =
        (reconverge_ptx::parse(&text, "k.ptx").unwrap(), [("n".into(), Number::Int(900))].into());
    let args = [Arg::Buffer("in".into()), Arg::Buffer("out".into()), Arg::u32(Expr::Name("n".into()))];
    plan.steps = vec![Launch::linear("k", blocks, 128u32, args.into()).into()];
    plan
}

/// The first note of a sort of such a kernel, which has to keep the outputs at other sizes too.
fn unstrided(plan: &Plan) -> Result<String, Failure> {
    let Rewritten { plan: rewritten, notes } = apply("sort:scope=tile,site=6", plan)?;
    for n in [900, 1000, 257, 1, 0] {
        let sized = |plan: &Plan| Plan { params: [("n".into(), Number::Int(n))].into(), ..plan.clone() };
        assert_same_outputs(&sized(&rewritten), &sized(plan));
    }
    Ok(notes[0].clone())
}

const STORE_OWN: &str = "setp.lt.u32 p, own, n; mad.wide.u32 at, own, 4, at; @p st.global.u32 [at], sum;";

#[test]
fn independent_trips_of_a_grid_stride_loop_each_get_a_thread() {
    let plan = striding(2u32.into(), "", "mad.wide.u32 at, i, 4, at; st.global.u32 [at], y;", "");
    assert_eq!(unstrided(&plan).unwrap(), "k.ptx:8: each trip gets a thread");
    let kept = apply("sort:scope=tile,site=6,items=threads", &plan).unwrap_err();
    assert!(kept.to_string().contains("from trip to trip"), "{kept}");
}

#[test]
fn what_a_trip_takes_from_the_one_before_stays_in_order() {
    let overwrites = "and.b32 t, i, 255; mad.wide.u32 at, t, 4, at; st.global.u32 [at], y;";
    let by_warp = format!("shfl.sync.bfly.b32 t, sum, 1, 31, -1; sub.u32 sum, sum, t; {STORE_OWN}");
    let cases = [
        (overwrites, ""),
        ("mad.lo.u32 sum, sum, 31, y;", STORE_OWN),
        ("add.u32 sum, sum, y;", &by_warp),
        ("mov.u32 sum, y;", STORE_OWN),
    ];
    for (finish, end) in cases {
        let note = unstrided(&striding(2u32.into(), "", finish, end)).unwrap();
        assert_eq!(
            note, "k.ptx:8: each trip gets a thread, and leaves 4 bytes for a second launch to finish in order",
            "{finish}"
        );
    }
}

#[test]
fn an_address_in_shared_memory_does_not_pass_between_launches() {
    let own_cell = "mov.u32 t, %tid.x; mov.u32 j, cell; mad.lo.u32 j, t, 4, j;";
    let start = format!("{own_cell} st.shared.u32 [j], 0; st.shared.u32 [pad], 0; bar.sync 0;");
    let count = "and.b32 t, y, 127; mov.u32 j, cell; mad.lo.u32 j, t, 4, j; red.shared.add.u32 [j], 1;";
    let end = format!("bar.sync 0; {own_cell} ld.shared.u32 sum, [j]; {STORE_OWN}");
    assert!(unstrided(&striding(2u32.into(), &start, count, &end)).unwrap().contains("leaves 4 bytes"));
}

#[test]
fn trips_do_not_run_ahead_of_what_the_thread_wrote_before_its_loop() {
    let start = "ld.param.u64 from, [in]; mad.wide.u32 from, i, 4, from; st.global.u32 [from], 3;";
    let failure = unstrided(&striding(2u32.into(), start, "add.u32 sum, sum, y;", STORE_OWN)).unwrap_err();
    assert!(matches!(failure, Failure::Declined { .. }), "{failure}");
}

#[test]
fn a_loop_goes_if_each_thread_has_one_item_and_stays_for_sizes_where_it_has_more() {
    let blocks = Expr::Name("n".into()).div_ceil(128u32);
    let plan = striding(blocks, "", "mad.lo.u32 sum, sum, 31, y;", STORE_OWN);
    assert!(unstrided(&plan).unwrap().contains("the loop goes"));
    let one_fewer_at_1000 = "ceil(n / 128) - max(0, 1 - abs(n - 1000))".parse().unwrap();
    let plan = striding(one_fewer_at_1000, "", "mad.lo.u32 sum, sum, 31, y;", STORE_OWN);
    assert!(unstrided(&plan).unwrap().contains("the loop goes"));
}

#[test]
fn a_kernel_that_changes_its_own_argument_is_not_cut_into_launches() {
    let mut plan = plan(RARE);
    plan.replace_launches("k", |mut launch| {
        launch.args[2] = Arg::u32(Expr::from(ITEMS) - Expr::Word("out".into(), 0).min(500u32));
        vec![launch.into()]
    });
    let failure = apply("wavefront", &plan).unwrap_err();
    assert_eq!(failure.to_string(), "k.ptx:9: this may change `out`, from which the launch takes an argument");
}

#[test]
fn a_vote_in_each_trip_stays_with_the_users_warps() {
    let vote = "activemask.b32 j; setp.gt.s32 p, y, 0; vote.sync.ballot.b32 t, p, j; mad.lo.u32 sum, sum, 31, t;";
    assert!(unstrided(&striding(2u32.into(), "", vote, STORE_OWN)).unwrap().contains("leaves 4 bytes"));
}

#[test]
fn copies_of_a_loop_become_one_loop_in_another() {
    let copy = |label: &str| UNEVEN.replace('\n', " ").replace("again", label);
    let code = format!("{} and.b32 x, y, 63; {} shr.u32 x, y, 26; {}", copy("a"), copy("b"), copy("c"));
    let rewritten = checked("merge-loops:burst=1", &code);
    assert_eq!(rewritten.matches(", 31, ").count(), 1, "{rewritten}");
}

#[test]
fn drawing_from_a_counter_is_no_wait_unless_threads_also_give_back() {
    let drawing = |then: &str| {
        let counter = "ld.param.u64 from, [in]; mov.u32 y, 0;";
        let draw = "draw: atom.global.add.u32 t, [from], 1; setp.ge.u32 p, t, 2000; @p bra done; and.b32 x, t, 63;";
        apply("merge-loops", &plan(&format!("{counter} {draw} {UNEVEN} {then} bra draw;")))
    };
    assert!(drawing("").unwrap().notes[0].contains("lanes go on"));
    let failure = drawing("setp.eq.u32 p, y, 7; @p red.global.add.u32 [from], -1;").unwrap_err();
    assert_eq!(failure.to_string(), "k.ptx:7: this atomic may wait for another thread");
}
